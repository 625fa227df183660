gpu_sources += files('tiling.c', 'tiling_cost.c', 'tiling_search.c')
kernel_sources += files('generic.cu', 'tensor.cu', 'tiled.cu')
