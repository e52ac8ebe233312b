stream = declare_dependency(
  dependencies: [tcp, tls],
  link_with: static_library('stream', 'handshake.c', 'records.c', 'session.c', dependencies: [tcp, tls]))
