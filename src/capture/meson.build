sources += files(
  'capture.c',
  'preempt_engine.c',
  'ptrace_engine.c',
  'ptrace_registers.c',
  'read_engine.c',
  'scheduling.c',
  'stack_copy.c',
  'still_copy.c',
)
