transform_sources = files('sweep_double.c', 'sweep_float.c', 'transform.c')
common_sources += transform_sources + files('chunk_double.c', 'chunk_float.c', 'overlap_add.c')
