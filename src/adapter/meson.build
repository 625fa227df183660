common_sources += files('adapter.c', 'cpu_pass.c')
kernel_sources += files('gpu_pass.cu')
