sources += files(
  'core.c',
  'core_files.c',
  'exit_watch.c',
  'mappings.c',
  'memory.c',
  'proc.c',
  'process.c',
  'snapshot.c',
  'threads.c',
)
