project('shunt', 'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'buildtype=release', 'debug=true', 'warning_level=2',
                    'b_ndebug=if-release', 'b_lundef=false'])

add_project_arguments(
  '-D_GNU_SOURCE', '-DSHUNT_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2',
  language: 'c')

curses = dependency('ncursesw', include_type: 'system')
dpdk = dependency('libdpdk', version: '>=22.11', include_type: 'system')
jansson = dependency('jansson', include_type: 'system')
libevent = dependency('libevent', include_type: 'system')
libxml2 = dependency('libxml-2.0', include_type: 'system')
openssl = dependency('openssl', version: '>=3.0', include_type: 'system')
sodium = dependency('libsodium', include_type: 'system')
systemd = dependency('libsystemd', include_type: 'system')
threads = dependency('threads')
unistring = meson.get_compiler('c').find_library('unistring', has_headers: 'unistr.h')
uuid = dependency('uuid', include_type: 'system')
xxhash = dependency('libxxhash', version: '>=0.8', include_type: 'system')

lib_include = include_directories('lib')

# Each folder may use only those above it.
subdir('lib/base')
subdir('lib/frame')
subdir('lib/net')
subdir('lib/tcp')
subdir('lib/tls')
subdir('lib/stream')
subdir('lib/route')
subdir('lib/client')
subdir('lib/tds')
subdir('lib/role')
subdir('lib/import')
subdir('lib/config')
subdir('lib/explain')
subdir('lib/relay')
subdir('lib/passthrough')
subdir('lib/worker')
subdir('lib/control')

subdir('app/common')
subdir('app/shunt')
subdir('app/shuntd')
subdir('app/shunt-gen')
subdir('config/install')
subdir('tests/unit')
subdir('tests/sim')
subdir('tests/fuzz')
