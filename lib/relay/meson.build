relay = declare_dependency(
  dependencies: [frame, route, tcp],
  link_with: static_library('relay',
    files(
      'backlog.c',
      'dispatch.c',
      'framer.c',
      'hop_link.c',
      'hop_queue.c',
      'hop_table.c',
      'pause.c',
      'relay.c',
      'sender.c',
    ),
    dependencies: [frame, route, tcp]))
