libraries += [dependency('zlib', static: static), dependency('libprotobuf-c', static: static)]
libraries += compiler.find_library(static ? 'yajl_s' : 'yajl')

sources += files(
  'chrometrace.c',
  'cost_table.c',
  'csv.c',
  'flamegraph.c',
  'format.c',
  'frame_text.c',
  'gzip_writer.c',
  'html.c',
  'import/collapsed.c',
  'import/draft.c',
  'import/import.c',
  'import/input.c',
  'import/names.c',
  'import/perf_script.c',
  'import/pprof.c',
  'import/speedscope.c',
  'json_writer.c',
  'markup.c',
  'perf_script.c',
  'pprof.c',
  'raw.c',
  'recording.c',
  'slr.c',
  'speedscope.c',
  'summary_json.c',
  'table.c',
  'text.c',
  'text_trees.c',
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
