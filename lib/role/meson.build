role = declare_dependency(
  dependencies: route,
  link_with: static_library('role', files('election.c', 'partners.c', 'principals.c'),
    dependencies: [route, xxhash]))
