common_sources += files('checks.c', 'create.c', 'process.c', 'transfer.c', 'update.c')
