# What `meson install` adds to the programs and libshunt.
root = meson.project_source_root()
data_dir = get_option('datadir') / 'shunt'
doc_dir = get_option('datadir') / 'doc/shunt'
completion_dir = get_option('datadir') / 'bash-completion/completions'

install_subdir(root / 'config', install_dir: data_dir, strip_directory: true,
  exclude_directories: ['install'])
install_subdir(root / 'docs', install_dir: doc_dir)
install_data(root / 'README.md', install_dir: doc_dir)
install_data('shunt.sysusers', rename: 'shunt.conf', install_dir: 'lib/sysusers.d')
install_data('60-shunt.rules', install_dir: 'lib/udev/rules.d')

substitutions = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'datadir': get_option('prefix') / data_dir,
  'docdir': get_option('prefix') / doc_dir,
  'sandbox': import('fs').read('sandbox.conf'),
}
foreach unit : ['shuntd.service', 'shunt-announce.service']
  configure_file(input: unit + '.in', output: unit, configuration: substitutions,
    install_dir: 'lib/systemd/system')
endforeach

# Man pages and completion both come from --help.
man_page = find_program(root / 'scripts/man-page')
ending = configure_file(input: 'manual.h2m.in', output: 'manual.h2m', configuration: substitutions)
installed = [libshunt]
foreach program : [[shunt, '1', 'check routes, send messages, and operate shuntd'],
                   [shuntd, '8', 'forward Service Broker traffic on DPDK ports'],
                   [shunt_gen, '1', 'load a forwarder and verify what it delivers']]
  name = program[0].name()
  installed += custom_target(output: name + '.' + program[1],
    command: [man_page, program[0], '--section', program[1], '--name', program[2],
              '--version-string', meson.project_version(), '--include', ending],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + program[1])
  install_data('shunt.bash', rename: name, install_dir: completion_dir)
endforeach
alias_target('product', installed)
