base = declare_dependency(
  include_directories: lib_include,
  link_with: static_library('base',
    files('address.c', 'arena.c', 'error.c', 'guid.c', 'text.c'),
    include_directories: lib_include, dependencies: [unistring, uuid]))
