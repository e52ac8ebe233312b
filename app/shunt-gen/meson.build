# Making and verifying messages, which needs no DPDK.
traffic = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: frame,
  link_with: static_library('traffic',
    files('frames.c', 'nats.c', 'run.c', 'traffic.c', 'workload.c'),
    dependencies: frame))
