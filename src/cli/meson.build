cli_sources = files(
  'arguments.c',
  'commands.c',
  'help.c',
  'main.c',
  'message.c',
  'output.c',
  'render.c',
  'report.c',
)
