base = declare_dependency(
  include_directories: lib_include,
  link_with: static_library('base',
    files(
      'address.c',
      'arena.c',
      'byte_queue.c',
      'counters.c',
      'error.c',
      'guid.c',
      'interface.c',
      'key_table.c',
      'log.c',
      'region.c',
      'text.c',
      'timer.c',
      'timestamp.c',
    ),
    include_directories: lib_include, dependencies: [unistring, uuid]))
