shunt = executable('shunt',
  files(
    'command.c', 'main.c',
    # shunt check: its audit of routes, and its probe of SQL Servers
    'check/audit.c', 'check/audit_dot.c', 'check/audit_paths.c', 'check/audit_tables.c',
    'check/check.c', 'check/probe.c',
    # what talks to a running shuntd
    'daemon/announce.c', 'daemon/connections.c', 'daemon/explain.c', 'daemon/hops.c',
    'daemon/listing.c', 'daemon/reload.c', 'daemon/remote.c', 'daemon/routes.c', 'daemon/stats.c',
    'daemon/status.c', 'daemon/table.c', 'daemon/top.c', 'daemon/waiting.c',
    # what is built on libshunt
    'dialog/child.c', 'dialog/party.c', 'dialog/ping.c', 'dialog/recv.c', 'dialog/resolve.c',
    'dialog/send.c',
    # shunt doctor
    'doctor/device.c', 'doctor/doctor.c', 'doctor/host.c', 'doctor/machine.c',
    # SQL Servers' route tables: import, export and plan
    'fleet/export.c', 'fleet/import.c', 'fleet/inputs.c', 'fleet/plan.c', 'fleet/plan_write.c',
  ),
  dependencies: [client, common, config, control_client, curses, explain, jansson, notice, tds,
                 unistring],
  install: true)
