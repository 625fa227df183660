gpu_sources += files('interleaved_search.c', 'rolling_cost.c', 'rolling_search.c', 'tiling.c', 'tiling_cost.c', 'tiling_search.c')
kernel_sources += files('generic.cu', 'interleaved.cu', 'rolling.cu', 'tensor.cu', 'tiled.cu')
