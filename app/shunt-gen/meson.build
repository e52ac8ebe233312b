# Making and verifying messages, which needs no DPDK.
libm = meson.get_compiler('c').find_library('m')
traffic = declare_dependency(
  dependencies: [common, frame, libm, tls],
  link_with: static_library('traffic',
    files('frames.c', 'latency.c', 'nats.c', 'run.c', 'traffic.c', 'workload.c'),
    dependencies: [common, frame, libm, tls]))

# The ring driver is otherwise only loaded as a plug-in, so pkg-config does not name it.
ring_driver = meson.get_compiler('c').find_library('rte_net_ring')

# All but turns.h, which sharing/ implements in another way.
generator = declare_dependency(
  dependencies: [config, dpdk, jansson, net, ring_driver, stream, traffic, worker],
  link_whole: static_library('generator',
    files('configure.c', 'device.c', 'flows.c', 'main.c', 'options.c', 'report.c', 'ring.c',
          'sockets.c', 'stack.c'),
    dependencies: [config, dpdk, jansson, net, stream, traffic]))

shunt_gen = executable('shunt-gen', 'turns.c', dependencies: generator, install: true)

# It steps through x86 instructions, and would take a sanitizer's memory for the workers'.
if host_machine.cpu_family() == 'x86_64' and get_option('b_sanitize') == 'none'
  executable('shunt-sharing', 'sharing/two_workers.c', 'sharing/watch.c',
    dependencies: [generator, threads],
    link_args: ['-Wl,-z,now,--wrap=clock_gettime,--wrap=handshaker_start,--wrap=rte_eth_dev_info_get'])
endif
