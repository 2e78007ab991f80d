# Each name is a cmocka program, test_NAME.c, linked with everything but src/cli.
unit_tests = [
  'base',
  'code_rule',
  'counts',
  'digest',
  'hostile',
  'json_writer',
  'kernel_faults',
  'ledger',
  'native_stack',
  'recorder',
  'slr',
  'tables',
  'target',
]

cmocka = dependency('cmocka')
foreach name : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [core, cmocka]))
endforeach
