config = declare_dependency(
  dependencies: [importer, tls],
  link_with: static_library('config',
    files('compare.c', 'config.c', 'include.c', 'network.c', 'passthrough.c', 'tables.c',
          'values.c', 'xml.c'),
    dependencies: [importer, tls, libxml2]))
