subpackage_sources = files(
  '__init__.py',
  'arrays.py',
  'base.py',
  'cupy.py',
  'torch.py',
)
foreach source : subpackage_sources
  package += copier.copyfile(source)
endforeach
