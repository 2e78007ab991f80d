sources += files(
  'copier.c',
  'digest.c',
  'digest_curves.c',
  'digest_totals.c',
  'excerpt.c',
  'python_paths.c',
  'slr_lock.c',
  'slr_reader.c',
  'slr_writer.c',
  'stack_index.c',
  'tables.c',
)
