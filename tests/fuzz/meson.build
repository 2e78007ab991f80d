# `replay` runs the targets on files, with any compiler. `fuzzer` is the same under libFuzzer.
fs = import('fs')
commands = []
foreach source : cli_sources
  if fs.name(source) != 'main.c'
    commands += source
  endif
endforeach

wraps = []
foreach name : ['cgroup_files_open', 'file_load', 'process_open', 'root_open_file']
  wraps += '-Wl,--wrap=' + name
endforeach

harnesses = declare_dependency(
  link_whole: [
    static_library(
      'harnesses',
      files(
        'capture.c',
        'code.c',
        'files.c',
        'gathered.c',
        'image.c',
        'mutators.c',
        'network.c',
        'profiles.c',
        'ring.c',
        'runtimes.c',
        'targets.c',
        'texts.c',
      ),
      dependencies: core,
    ),
    static_library('foreign', 'foreign.c', c_args: coverage_arguments, dependencies: core),
  ],
  link_args: wraps,
  dependencies: core,
)

objects = sidelight.extract_objects(commands)
executable('replay', 'replay.c', objects: objects, dependencies: harnesses)
executable(
  'fuzzer',
  'libfuzzer.c',
  objects: objects,
  dependencies: harnesses,
  link_args: '-fsanitize=fuzzer',
  build_by_default: get_option('fuzzer'),
)
