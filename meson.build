project(
  'sidelight',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=release', 'b_lto=true'],
)

compiler = meson.get_compiler('c')
static = get_option('static')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSIDELIGHT_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wformat=2',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-missing-field-initializers',
  '-ffunction-sections',
  '-fdata-sections',
  '-fstack-protector-strong',
  language: 'c',
)

if not static and get_option('b_sanitize').contains('undefined')
  # A report ends the process. Only when linked in does GCC's UBSan write it where log_path says.
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
  add_project_link_arguments(
    compiler.get_supported_link_arguments('-static-libasan', '-static-libubsan'),
    language: 'c',
  )
endif

libraries = [
  dependency('threads'),
  dependency('libzstd', static: static),
  dependency('libxxhash', static: static),
  dependency('libutf8proc', static: static),
  compiler.find_library('m', static: false),
]

# Each folder may use only those before it.
sources = []
embed_object = files('scripts/embed_object.py')
subdir('src/base')
subdir('src/profile')
subdir('src/analysis')
subdir('src/formats')
subdir('viewer')
subdir('src/target')
subdir('src/runtime')
subdir('src/discovery')
subdir('src/alloc')
subdir('src/capture')
subdir('src/memory')
subdir('src/recorder')
subdir('src/net')
subdir('src/cli')

includes = include_directories('src')
coverage_arguments = get_option('fuzzer') ? ['-fsanitize=fuzzer-no-link'] : []
core = declare_dependency(
  link_with: static_library(
    'core',
    sources,
    c_args: coverage_arguments,
    include_directories: includes,
    dependencies: libraries,
  ),
  include_directories: includes,
  dependencies: libraries,
)

sidelight = executable(
  'sidelight',
  cli_sources + (static ? static_sources : []),
  c_args: coverage_arguments,
  dependencies: core,
  link_args: static ? static_link_arguments : [],
  install: true,
)

if get_option('unit_tests')
  subdir('tests/unit')
endif
if get_option('unit_tests') or get_option('fuzzer')
  subdir('tests/fuzz')
endif
if get_option('python_package')
  subdir('python')
endif
