gpu_sources += files(
  'block_sizes.c',
  'blocking.c',
  'fused.c',
  'fused_cost.c',
  'fused_search.c',
  'mixing_cost.c',
  'mixing_search.c',
  'overlap_add_cost.c',
  'passes.c',
  'passes_cost.c',
  'passes_search.c',
  'transforms.c',
)
kernel_sources += files(
  'fused_lines.cu',
  'fused_planes.cu',
  'mixing.cu',
  'overlap_add.cu',
  'passes.cu',
)
