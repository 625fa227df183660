common_sources += files(
  'cpu.c',
  'cuda/state.c',
  'device.c',
  'error.c',
  'grid_search.c',
  'pages.c',
  'pinned.c',
  'threads/call_lock.c',
  'threads/futex.c',
  'threads/pool.c',
  'threads/thread_count.c',
  'threads/workers.c',
  'version.c',
)
gpu_sources += files('cuda/gpu.c', 'cuda/kernel_notes.c')
kernel_sources += files('cuda/probe.cu', 'cuda/widen.cu')

driver_source = files('cuda/driver.c') # the CPU shim has its own
gpu_absent_source = files('cuda/gpu_absent.c')
