common_sources += files('adapter.c', 'cpu_pass.c', 'cpu_repair.c', 'repair.c')
cpu_kernel_sources += files('cpu_repair_runs.c')
kernel_sources += files('gpu_pass.cu', 'gpu_repair.cu')
