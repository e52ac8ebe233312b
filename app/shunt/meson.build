shunt = executable('shunt',
  files(
    'command.c',
    'main.c',
    'remote.c',
    'stats.c',
    'status.c',
  ),
  dependencies: [base, control_client, jansson],
  install: true)
