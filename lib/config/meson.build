config = declare_dependency(
  dependencies: route,
  link_with: static_library('config',
    files('compare.c', 'config.c', 'network.c', 'passthrough.c', 'tables.c', 'values.c', 'xml.c'),
    dependencies: [route, libxml2]))
