# Only FreeTDS's headers: library.c loads it when it is first needed.
meson.get_compiler('c').has_header('sybdb.h', required: true)
tds = declare_dependency(
  dependencies: [route, threads],
  link_with: static_library('tds',
    files('connection.c', 'library.c', 'password.c', 'roles.c', 'session.c'),
    dependencies: [route, threads, unistring]))
