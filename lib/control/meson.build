# For `shunt`, which must not need DPDK.
control_client = declare_dependency(
  link_with: static_library('control_client', 'protocol.c', dependencies: [base, jansson]),
  dependencies: [base, jansson])

control_needs = [control_client, tds, worker, libevent, threads]
control = declare_dependency(
  link_with: static_library('control',
    files(
      'commands.c',
      'control.c',
      'resolver.c',
      'server.c',
      'socket.c',
      'sql_probe.c',
    ),
    dependencies: control_needs),
  dependencies: control_needs)
