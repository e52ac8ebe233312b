route = declare_dependency(
  dependencies: base,
  link_with: static_library('route',
    files('address.c', 'builder.c', 'decide.c', 'dictionary.c', 'index.c',
          'listener.c', 'router.c', 'rules.c', 'shortcuts.c'),
    dependencies: [base, unistring, xxhash]))
