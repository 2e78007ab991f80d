sources += files(
  'capture.c',
  'preempt_engine.c',
  'read_engine.c',
  'scheduling.c',
  'still_copy.c',
)
