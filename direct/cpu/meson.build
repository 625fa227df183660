common_sources += files('generic.c', 'taps.c', 'tiled.c', 'tiling_cost.c')
cpu_kernel_sources += files('tile.c')
