gpu_sources += files('overlap_add_cost.c', 'transforms.c')
kernel_sources += files('overlap_add.cu')
