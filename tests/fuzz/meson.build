# tools/fuzz configures a build for these, with Clang and its sanitizers.
foreach name : ['problem', 'wisdom']
  executable(
    'fuzz-' + name,
    name + '.c',
    objects: [libolaconv.extract_all_objects(recursive: false), cpu_kernel_objects],
    include_directories: internal_includes,
    implicit_include_directories: false,
    c_args: have_cuda ? ['-DOLACONV_WITH_CUDA'] : [],
    dependencies: have_cuda ? cudart_dep : system_deps,
    link_args: '-fsanitize=fuzzer',
    link_language: 'c',
  )
endforeach
