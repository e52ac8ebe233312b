shunt = executable('shunt',
  files(
    'command.c',
    'main.c',
  ),
  dependencies: [base, jansson],
  install: true)
