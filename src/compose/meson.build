common_sources += files('convert.c', 'pointwise_cpu.c', 'repair.c', 'repair_cpu.c', 'wrapper.c')
cpu_kernel_sources += files('repair_cpu_sums.c')
kernel_sources += files('pointwise_gpu.cu', 'repair_gpu.cu')
