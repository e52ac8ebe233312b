shuntd = executable('shuntd', 'main.c', 'options.c',
  dependencies: [control, config, dpdk],
  install: true)
