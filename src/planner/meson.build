common_sources += files(
  'measure.c',
  'options.c',
  'price.c',
  'ranking.c',
  'search.c',
  'solvers.c',
  'tree.c',
  'wisdom/file.c',
  'wisdom/format.c',
  'wisdom/key.c',
  'wisdom/table.c',
)
