sources += files(
  'family.c',
  'journal.c',
  'recorder.c',
  'sampler.c',
  'source_excerpt.c',
  'source_reader.c',
  'sources.c',
  'subject.c',
  'tally.c',
  'tasks.c',
  'ticker.c',
  'waits.c',
)
