import('python').find_installation().install_sources(
  'sidelight/__init__.py',
  'sidelight/__main__.py',
  'sidelight/_alloc.py',
  'sidelight/py.typed',
  subdir: 'sidelight',
  pure: true,
)
