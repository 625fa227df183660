common_sources += files(
  'choice.c',
  'convolve.c',
  'describe.c',
  'execute.c',
  'filter.c',
  'plan.c',
  'quantise.c',
)
