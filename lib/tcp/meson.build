# Its users link lib/net, or in tests their own net/segment.h.
tcp = declare_dependency(
  dependencies: [base, sodium],
  link_with: static_library('tcp',
    files(
      'acknowledge.c',
      'handshake.c',
      'input.c',
      'options.c',
      'output.c',
      'reassembly.c',
      'scoreboard.c',
      'tcp.c',
      'timeout.c',
    ),
    dependencies: [base, sodium]))
