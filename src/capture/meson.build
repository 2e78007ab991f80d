sources += files(
  'capture.c',
  'counters.c',
  'counts.c',
  'perf_events.c',
  'perf_open.c',
  'preempt_engine.c',
  'read_engine.c',
  'scheduling.c',
  'still_copy.c',
)
