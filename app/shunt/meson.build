shunt = executable('shunt',
  files(
    'check.c',
    'command.c',
    'explain.c',
    'explain_words.c',
    'main.c',
    'probe.c',
    'remote.c',
    'stats.c',
    'status.c',
  ),
  dependencies: [config, control_client, jansson, tds, unistring],
  install: true)
