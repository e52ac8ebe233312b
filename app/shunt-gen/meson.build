# Making and verifying messages, which needs no DPDK.
traffic = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: frame,
  link_with: static_library('traffic',
    files('frames.c', 'nats.c', 'run.c', 'traffic.c', 'workload.c'),
    dependencies: frame))

# The ring driver is otherwise only loaded as a plug-in, so pkg-config does not name it.
ring_driver = meson.get_compiler('c').find_library('rte_net_ring')

shunt_gen = executable('shunt-gen',
  files('device.c', 'flows.c', 'main.c', 'options.c', 'ring.c', 'sockets.c', 'stack.c', 'turns.c'),
  dependencies: [config, dpdk, jansson, net, ring_driver, tcp, traffic, worker],
  install: true)
