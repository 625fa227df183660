common_sources += files(
  'epilogue.c',
  'operands.c',
  'problem.c',
  'reduce.c',
  'separate.c',
  'structs.c',
  'tensor.c',
  'text.c',
  'types.c',
)
