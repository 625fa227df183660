subpackage_sources = files(
  '__init__.py',
  'fork_lock.py',
  'layouts.py',
  'operands.py',
  'plan.py',
  'streaming.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
