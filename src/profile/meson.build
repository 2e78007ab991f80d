sources += files('slr_reader.c', 'slr_writer.c', 'tables.c')
