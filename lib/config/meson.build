config = declare_dependency(
  dependencies: [route, tls],
  link_with: static_library('config',
    files('compare.c', 'config.c', 'network.c', 'passthrough.c', 'tables.c', 'values.c', 'xml.c'),
    dependencies: [route, tls, libxml2]))
