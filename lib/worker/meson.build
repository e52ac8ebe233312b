worker = declare_dependency(
  dependencies: [config, net, passthrough, relay],
  link_with: static_library('worker',
    files('clock.c', 'forwarder.c', 'handshaker.c', 'link.c', 'routing.c', 'worker.c'),
    dependencies: [config, net, passthrough, relay, threads]))
