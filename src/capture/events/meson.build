libraries += dependency('libbpf', version: '>= 0.5', static: static)

# The kernel's headers need asm/types.h, which is the same for both of our architectures.
multiarch = run_command(find_program('cc', 'gcc', native: true), '-print-multiarch', check: false)
bpf_object = custom_target(
  'bpf_object',
  input: 'sample.bpf.c',
  output: 'sample.o',
  depfile: 'sample.d',
  command: [
    find_program('clang'),
    ['-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-ffreestanding'],
    ['-Wall', '-Wextra', '-Wno-missing-field-initializers'],
    '-DFOR_' + host_machine.cpu_family(),
    '-I' + meson.project_source_root() / 'src',
    '-fdebug-prefix-map=' + meson.project_source_root() + '=.',
    '-fdebug-compilation-dir=.',
    ['-idirafter', '/usr/include' / multiarch.stdout().strip()],
    ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

sources += custom_target(
  'bpf_bytes',
  input: bpf_object,
  output: 'bpf_bytes.c',
  command: [find_program('python3'), embed_object, '@OUTPUT@', '@INPUT@'],
)

sources += files(
  'bpf_engine.c',
  'event_engine.c',
  'event_registers.c',
  'kernel_faults.c',
  'perf_copy.c',
  'perf_engine.c',
  'perf_ring.c',
  'raw_copy.c',
  'raw_sample.c',
  'switch_witness.c',
)
