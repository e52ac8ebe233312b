cmocka = dependency('cmocka', include_type: 'system')

# One line for each test_NAME.c, with the libraries that it needs.
unit_tests = {
  'traffic': [traffic],
}

foreach name, libraries : unit_tests
  test(name, executable('test_' + name, 'test_@0@.c'.format(name),
                        dependencies: [cmocka, libraries]),
       timeout: 120)
endforeach
