test(
  'layers',
  pytest_python,
  args: pytest_args + meson.current_source_dir(),
  suite: 'tools',
)
