# These run olaconv-bench, the scripts beside it and the examples, as a user does.
if get_option('tests').disabled() or not get_option('bench')
  subdir_done()
endif

pytest_python = import('python').find_installation('python3', modules: ['pytest'], required: false)
if not pytest_python.found()
  warning('The benchmark is not tested without pytest.')
  subdir_done()
endif

test(
  'programs',
  pytest_python,
  args: ['-m', 'pytest', meson.current_source_dir(), '-q', '--tb=short', '-p', 'no:cacheprovider'],
  env: {'OLACONV_BUILD_DIR': meson.project_build_root()},
  depends: [olaconv_bench] + get_variable('file_examples', []),
  suite: 'bench',
  timeout: 600,
)
