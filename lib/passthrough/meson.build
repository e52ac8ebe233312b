passthrough = declare_dependency(
  dependencies: [config, net, tcp],
  link_with: static_library('passthrough',
    files(
      'dial.c',
      'flow.c',
      'packet.c',
      'passthrough.c',
      'report.c',
      'report_hops.c',
      'source.c',
      'sweep.c',
      'target.c',
      'way.c',
    ),
    dependencies: [config, net, tcp]))
