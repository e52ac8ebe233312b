cmocka = dependency('cmocka', include_type: 'system')

dialog_rig = declare_dependency(sources: 'dialog_rig.c', dependencies: client)
tcp_rig = declare_dependency(sources: 'tcp_rig.c', dependencies: [tcp, net])
tcp_script = declare_dependency(sources: 'tcp_script.c', dependencies: tcp_rig)
passthrough_rig = declare_dependency(
  sources: 'passthrough_rig.c', dependencies: [passthrough, ring_driver])
examples = declare_dependency(
  compile_args: '-DSHUNT_CONFIG_DIR="@0@"'.format(meson.project_source_root() / 'config'))

# One line for each test_NAME.c, with the libraries that it needs.
unit_tests = {
  'control_server': [control],
  'config': [config, examples, libxml2],
  'dialog_link': [dialog_rig],
  'dialogs': [dialog_rig],
  'devices': [net, ring_driver],
  'import': [config],
  'route_examples': [config, examples],
  'route_large': [config],
  'route_reference': [config, xxhash],
  'route_rules': [config],
  'text': [base],
  'merge': [net],
  'passthrough': [passthrough_rig],
  'plumbing': [net, tcp],
  'relay_parts': [relay],
  'origins': [config, relay],
  'notice': [config, control],
  'roles': [config, role],
  'tcp': [tcp_script],
  'tcp_link': [tcp_rig],
  'tcp_rules': [tcp_script],
  'traffic': [traffic],
}

foreach name, libraries : unit_tests
  test(name, executable('test_' + name, 'test_@0@.c'.format(name),
                        dependencies: [cmocka, libraries]),
       timeout: 120)
endforeach

executable('sql_probe_driver', 'sql_probe_driver.c', dependencies: [config, control])
