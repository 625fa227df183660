gpu_sources += files('interleaved_search.c', 'matrix_cost.c', 'matrix_layout.c', 'matrix_search.c', 'rolling_cost.c', 'rolling_search.c', 'tiling.c', 'tiling_cost.c', 'tiling_search.c')
kernel_sources += files('generic.cu', 'interleaved.cu', 'matrix.cu', 'rolling.cu', 'tiled.cu')
