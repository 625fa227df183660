transform_sources = files('line.c', 'transform.c')
common_sources += transform_sources + files('overlap_save.c', 'scheme.c', 'scheme_cost.c', 'scheme_search.c')
cpu_kernel_sources += files('passes.c', 'rounds.c', 'sweep.c')
