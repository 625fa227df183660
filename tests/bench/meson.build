# These run olaconv-bench, the scripts beside it and the examples, as a user does.
if not get_option('bench')
  subdir_done()
endif

test(
  'programs',
  pytest_python,
  args: pytest_args + meson.current_source_dir(),
  env: {'OLACONV_BUILD_DIR': meson.project_build_root()},
  depends: [olaconv_bench] + get_variable('file_examples', []),
  suite: 'bench',
  timeout: 600,
)
