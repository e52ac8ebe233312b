# For `shunt`, which must not need DPDK.
control_client = declare_dependency(
  link_with: static_library('control_client', 'filter.c', 'protocol.c',
                            dependencies: [route, jansson]),
  dependencies: [route, jansson])

notice = declare_dependency(
  link_with: static_library('notice', 'notice.c', dependencies: [route, libxml2, unistring]),
  dependencies: route)

control_needs = [control_client, explain, notice, tds, worker, libevent, systemd,
                 threads, xxhash]
control = declare_dependency(
  link_with: static_library('control',
    files(
      'askers.c',
      'channel.c',
      'commands.c',
      'connections.c',
      'control.c',
      'duties.c',
      'health.c',
      'inquiries.c',
      'learned.c',
      'metrics.c',
      'metrics_text.c',
      'mirrors.c',
      'page.c',
      'peers.c',
      'reload.c',
      'resolver.c',
      'server.c',
      'socket.c',
      'sql_probe.c',
      'sql_servers.c',
      'telemetry.c',
      'view_explain.c',
      'view_hops.c',
      'view_routes.c',
      'view_waiting.c',
    ),
    dependencies: control_needs),
  dependencies: control_needs)
