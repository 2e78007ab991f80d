sources += files('slr_reader.c', 'slr_writer.c', 'stack_index.c', 'tables.c')
