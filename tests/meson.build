catch2 = dependency('catch2-with-main', required: get_option('tests'))
if not catch2.found()
  subdir_done()
endif

oracle = static_library('oracle', 'support/oracle.cpp', dependencies: fewbits_dep)
suites = {
  'types': ['cast', 'known_cases', 'operators', 'standard_library', 'idioms', 'math', 'text'],
  'bulk': ['pairs', 'dynamic', 'buffers', 'environment', 'stochastic', 'counting', 'strided'],
  'scaled': ['scaled', 'schemes', 'views'],
  'linalg': ['dot', 'products', 'any_scheme'],
}
foreach suite, subjects : suites
  sources = []
  foreach subject : subjects
    sources += suite / subject + '_test.cpp'
  endforeach
  program = executable('test_' + suite, sources, link_with: oracle, dependencies: [fewbits_dep, catch2])
  test(suite, program, timeout: 600)
endforeach
