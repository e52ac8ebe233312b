shuntd = executable('shuntd', 'main.c', 'options.c',
  dependencies: [common, control, config, dpdk],
  install: true)
