common_sources += files('generic.c', 'taps.c', 'tile_double.c', 'tile_float.c', 'tiled.c')
