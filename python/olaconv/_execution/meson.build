subpackage_sources = files(
  '__init__.py',
  'cache.py',
  'constants.py',
  'entry.py',
  'jobs.py',
  'options.py',
  'plans.py',
  'separating.py',
  'threads.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
