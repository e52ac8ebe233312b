config = declare_dependency(
  dependencies: [importer, tls],
  link_with: static_library('config',
    files('compare.c', 'config.c', 'endpoint.c', 'include.c', 'passthrough.c', 'port.c',
          'tables.c', 'values.c', 'xml.c'),
    dependencies: [importer, tls, libxml2]))
