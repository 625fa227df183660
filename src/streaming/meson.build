common_sources += files('checks.c', 'create.c', 'process.c', 'relay.c')
