sources += files(
  'aggregate.c',
  'call_tree.c',
  'filter.c',
  'frames.c',
  'hot.c',
  'merge.c',
  'names.c',
  'parts.c',
  'processes.c',
  'roots.c',
  'summary.c',
  'view.c',
)
