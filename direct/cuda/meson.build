gpu_sources += files(
  'interleaved/search.c',
  'matrix/cost.c',
  'matrix/layout.c',
  'matrix/search.c',
  'rolling/cost.c',
  'rolling/search.c',
  'tiled/cost.c',
  'tiled/search.c',
  'tiled/tiling.c',
)
kernel_sources += files(
  'generic/generic.cu',
  'interleaved/interleaved.cu',
  'matrix/matrix.cu',
  'rolling/rolling.cu',
  'tiled/tiled.cu',
)
