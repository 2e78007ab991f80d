sources += files(
  'mappings.c',
  'memory.c',
  'proc.c',
  'process.c',
  'snapshot.c',
  'threads.c',
)
