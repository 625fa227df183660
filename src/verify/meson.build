common_sources += files(
  'array.c',
  'bounds.c',
  'compare.c',
  'operands.c',
  'reference.c',
  'sample.c',
  'verify.c',
)
