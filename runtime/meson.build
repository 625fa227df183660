common_sources += files(
  'call_lock.c',
  'cpu.c',
  'cuda_state.c',
  'device.c',
  'error.c',
  'futex.c',
  'grid_search.c',
  'pages.c',
  'pinned.c',
  'pool.c',
  'thread_count.c',
  'workers.c',
)
gpu_sources += files('gpu.c')
kernel_sources += files('gpu_code.cu')

driver_source = files('driver.c') # the CPU shim has its own
gpu_absent_source = files('gpu_absent.c')
