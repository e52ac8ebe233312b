base = declare_dependency(
  include_directories: lib_include,
  link_with: static_library('base',
    files('address.c', 'error.c', 'guid.c'),
    include_directories: lib_include, dependencies: uuid))
