subpackage_sources = files(
  '__init__.py',
  'dtypes.py',
  'structs.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
