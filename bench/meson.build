# The workloads are compiled in, so that the program works from any directory.
workloads_text = import('fs').read('workloads.tsv').replace('\t', '\\t').replace('\n', '\\n')
builtin_workloads = configure_file(
  output: 'builtin_workloads.h',
  configuration: {'BUILTIN_WORKLOADS': '"' + workloads_text + '"'},
)

bench_sources = files(
  'columns.c',
  'command_line.c',
  'output_file.c',
  'results.c',
  'table.c',
  'workload_write.c',
  'workloads.c',
  'crossover.c',
  'draw.c',
  'host.c',
  'machine_cpu.c',
  'main.c',
  'measure.c',
  'measurement.c',
  'operands.c',
  'plot.c',
  'regret.c',
  'report.c',
  'solvers.c',
  'streaming.c',
  'suite.c',
  'workload.c',
  'workload_file.c',
)

olaconv_bench = executable(
  'olaconv-bench',
  bench_sources,
  builtin_workloads,
  have_cuda ? files('machine_cuda.c') : [],
  c_args: have_cuda ? ['-DOLACONV_WITH_CUDA'] : [],
  dependencies: [olaconv_dep, have_cuda ? cudart_dep : system_deps],
  install: true,
)
