sources += files(
  'births.c',
  'capture.c',
  'counters.c',
  'counts.c',
  'perf_events.c',
  'perf_open.c',
  'preempt_engine.c',
  'ptrace_engine.c',
  'ptrace_registers.c',
  'read_engine.c',
  'scheduling.c',
  'stack_copy.c',
  'still_copy.c',
)

subdir('events')
