common_sources += files('generic.c', 'taps.c', 'tiled/cost.c', 'tiled/tiled.c')
cpu_kernel_sources += files('tiled/tile.c')
common_sources += files('short/short.c')
cpu_kernel_sources += files('short/sums.c')
