sources += files(
  'family.c',
  'journal.c',
  'recorder.c',
  'sampler.c',
  'subject.c',
  'tally.c',
  'tasks.c',
  'ticker.c',
)
