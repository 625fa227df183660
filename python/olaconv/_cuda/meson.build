subpackage_sources = files(
  '__init__.py',
  'graphs.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
