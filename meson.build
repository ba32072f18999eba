project(
  'fewbits',
  'cpp',
  version: run_command(
    find_program('python3', 'python'),
    '-c', 'import re, sys; print(re.search("VERSION \\"(.+)\\"", open(sys.argv[1]).read())[1])',
    files('include/fewbits/version.hpp'),
    check: true,
  ).stdout().strip(),
  license: 'MIT',
  meson_version: '>=1.1',
  default_options: ['cpp_std=c++17', 'optimization=2', 'debug=false'],
)

xsimd = dependency('xsimd', version: '>=14', required: get_option('xsimd'), allow_fallback: false)
fewbits_dep = declare_dependency(
  include_directories: 'include',
  dependencies: xsimd,
  compile_args: xsimd.found() ? ['-DFEWBITS_USE_XSIMD'] : [],
)
meson.override_dependency('fewbits', fewbits_dep)

if not meson.is_subproject()
  install_subdir('include/fewbits', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    name: 'fewbits',
    description: 'Low-precision floats with SIMD bulk converters',
    install_dir: get_option('datadir') / 'pkgconfig',
  )
  subdir('tests')
endif
