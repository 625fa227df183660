subpackage_sources = files(
  '__init__.py',
  'axes.py',
  'casting.py',
  'floats.py',
  'integers.py',
  'modes.py',
  'padding.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
