stream = declare_dependency(
  dependencies: [tcp, tls],
  link_with: static_library('stream', 'handshake.c', 'heap.c', 'records.c', 'session.c',
                            dependencies: [tcp, tls]))
