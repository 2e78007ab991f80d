libraries += [dependency('zlib', static: static), dependency('libprotobuf-c', static: static)]

sources += files(
  'chrometrace.c',
  'flamegraph.c',
  'format.c',
  'frame_text.c',
  'gzip_writer.c',
  'html.c',
  'import/import.c',
  'json_writer.c',
  'markup.c',
  'pprof.c',
  'raw.c',
  'recording.c',
  'slr.c',
  'speedscope.c',
  'summary_json.c',
  'text.c',
  'waits.c',
  'wording.c',
)

sources += custom_target(
  'pprof_proto',
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [
    find_program('protoc-c', 'protoc'),
    '--proto_path=' + meson.current_source_dir(),
    '--c_out=@OUTDIR@',
    'pprof.proto',
  ],
)
