sources += files(
  'exit_watch.c',
  'mappings.c',
  'memory.c',
  'proc.c',
  'process.c',
  'snapshot.c',
  'threads.c',
)
