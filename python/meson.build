install_subdir(
  'sidelight',
  install_dir: import('python').find_installation().get_install_dir(pure: true),
  install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'flyte/__pycache__'],
)
