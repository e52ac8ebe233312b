relay = declare_dependency(
  dependencies: [frame, role, route, stream],
  link_with: static_library('relay',
    files(
      'ask.c',
      'backlog.c',
      'dispatch.c',
      'framer.c',
      'hop_link.c',
      'hop_queue.c',
      'hop_table.c',
      'mirror.c',
      'origin.c',
      'pause.c',
      'policy.c',
      'relay.c',
      'sender.c',
    ),
    dependencies: [frame, role, route, stream, xxhash]))
