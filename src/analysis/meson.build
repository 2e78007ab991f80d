sources += files(
  'aggregate.c',
  'call_tree.c',
  'frames.c',
  'hot.c',
  'processes.c',
  'roots.c',
  'summary.c',
  'view.c',
)
