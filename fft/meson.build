common_sources += files('blocking.c', 'block_sizes.c')
subdir('cpu')
subdir('cuda')
subdir('partitioned')
