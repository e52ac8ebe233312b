csv = meson.get_compiler('c').find_library('csv', has_headers: 'csv.h')

importer = declare_dependency(
  dependencies: route,
  link_with: static_library('import',
    files(
      'catalog.c',
      'cells.c',
      'dates.c',
      'import.c',
      'lexer.c',
      'rows.c',
      'rows_text.c',
      'rows_xml.c',
      'script.c',
      'script_condition.c',
      'script_other.c',
      'script_query.c',
      'script_route.c',
      'server.c',
      'source.c',
      'sqlcmd.c',
      'tsql.c',
    ),
    dependencies: [route, csv, libxml2, tds, unistring]))
