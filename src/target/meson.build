sources += files(
  'command_line.c',
  'core.c',
  'core_files.c',
  'exit_watch.c',
  'mappings.c',
  'memory.c',
  'proc.c',
  'process.c',
  'root_files.c',
  'secrets.c',
  'snapshot.c',
  'threads.c',
)
