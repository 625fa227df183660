common_sources += files('file.c', 'format.c', 'key.c', 'table.c')
