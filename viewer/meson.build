# Bundles the scripts and style sheets, and embeds them as the strings of src/formats/markup.h.
esbuild = find_program('esbuild', meson.project_source_root() / 'node_modules/.bin/esbuild')

bundles = custom_target(
  'viewer_bundles',
  input: [
    'src/flamegraph.css',
    'src/flamegraph.ts',
    'src/report.css',
    'src/report.ts',
    'src/table.css',
    'src/table.ts',
  ],
  depend_files: files(
    'src/controls.ts',
    'src/data.ts',
    'src/dom.ts',
    'src/flame_canvas.ts',
    'src/flame_input.ts',
    'src/header.ts',
    'src/hot_table.ts',
    'src/layout.ts',
    'src/palette.ts',
    'src/search.ts',
    'src/state.ts',
    'src/tooltip.ts',
    'src/wording.ts',
  ),
  output: ['flamegraph.css', 'flamegraph.js', 'report.css', 'report.js', 'table.css', 'table.js'],
  command: [
    esbuild,
    '@INPUT@',
    '--bundle',
    '--minify',
    '--target=es2020',
    '--log-level=warning',
    '--outdir=@OUTDIR@',
  ],
)

sources += custom_target(
  'viewer_strings',
  input: bundles,
  output: 'viewer_strings.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
