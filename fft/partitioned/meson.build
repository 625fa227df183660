common_sources += files('change.c', 'cpu/engine.c', 'partitioning.c', 'schedule.c')
cpu_kernel_sources += files('cpu/stages.c')
kernel_sources += files('cuda/engine.cu')
