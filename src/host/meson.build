common_sources += files(
  'chunk_search.c',
  'chunking.c',
  'move.c',
  'pipeline.c',
  'staging.c',
  'window.c',
)
