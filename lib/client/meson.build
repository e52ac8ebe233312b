client_needs = [frame, route, tls, unistring, xxhash]
client_parts = static_library('client',
  files(
    'buffer.c',
    'callers.c',
    'connection.c',
    'dialog.c',
    'dialogs.c',
    'endpoint.c',
    'inbox.c',
    'outbox.c',
    'reception.c',
    'settings.c',
    'via.c',
    'writer.c',
  ),
  c_args: '-fno-semantic-interposition',
  dependencies: client_needs)

# For this project's own programs, which then need no library path.
client = declare_dependency(link_with: client_parts, dependencies: client_needs)

libshunt = shared_library('shunt',
  link_whole: client_parts,
  dependencies: client_needs,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true)
install_headers('shunt.h')

import('pkgconfig').generate(
  name: 'libshunt',
  filebase: 'shunt',
  description: 'Dialogs between services, by way of Shunt forwarders',
  libraries: libshunt)
