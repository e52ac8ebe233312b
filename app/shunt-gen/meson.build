# Making and verifying messages, which needs no DPDK.
libm = meson.get_compiler('c').find_library('m')
traffic = declare_dependency(
  include_directories: include_directories('..'),
  dependencies: [frame, libm, tls],
  link_with: static_library('traffic',
    files('frames.c', 'latency.c', 'nats.c', 'run.c', 'traffic.c', 'workload.c',
          '../shunt/markup.c'),
    include_directories: include_directories('..'),
    dependencies: [frame, libm, tls]))

# The ring driver is otherwise only loaded as a plug-in, so pkg-config does not name it.
ring_driver = meson.get_compiler('c').find_library('rte_net_ring')

shunt_gen = executable('shunt-gen',
  files('device.c', 'flows.c', 'main.c', 'options.c', 'report.c', 'ring.c', 'sockets.c', 'stack.c',
        'turns.c'),
  dependencies: [config, dpdk, jansson, net, ring_driver, stream, traffic, worker],
  install: true)
