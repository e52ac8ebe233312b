frame = declare_dependency(
  dependencies: base,
  link_with: static_library('frame', files('frame.c'), dependencies: base))
