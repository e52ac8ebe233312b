if is_variable('worker') and is_variable('config')
shuntd = executable('shuntd', 'main.c', 'options.c',
  dependencies: [control, config, dpdk],
  install: true)
endif
