gpu_sources += files('fused_cost.c', 'fused_search.c', 'overlap_add_cost.c', 'transforms.c')
kernel_sources += files('fused_lines.cu', 'fused_planes.cu', 'overlap_add.cu')
