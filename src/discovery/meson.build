sources += files('census.c', 'runtime_probe.c', 'selection.c', 'selector.c')
