subpackage_sources = files(
  '__init__.py',
  'plan.py',
  'streaming.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
