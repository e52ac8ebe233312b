tls = declare_dependency(
  dependencies: [base, openssl],
  link_with: static_library('tls', 'context.c', dependencies: [base, openssl]))
