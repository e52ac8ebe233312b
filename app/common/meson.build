# What the programs share.
common = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: base,
  link_with: static_library('common', 'command_line.c', 'markup.c',
    include_directories: include_directories('..'), dependencies: base))
