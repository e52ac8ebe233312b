worker = declare_dependency(
  dependencies: [config, net, relay],
  link_with: static_library('worker', files('forwarder.c', 'worker.c'),
    dependencies: [config, net, relay]))
