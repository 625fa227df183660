subpackage_sources = files(
  '__init__.py',
  'capture_mode.py',
  'graphs.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
