common_sources += files(
  'epilogue.c',
  'operands.c',
  'problem.c',
  'reduce.c',
  'structs.c',
  'tensor.c',
  'text.c',
  'types.c',
)
