package_sources = [
  '__init__.py',
  '_arrays.py',
  '_axes.py',
  '_cache.py',
  '_olaconv.pyi',
  '_cupy.py',
  '_dtypes.py',
  '_filtering.py',
  '_framework.py',
  '_graphs.py',
  '_integers.py',
  '_jobs.py',
  '_layer.py',
  '_memory_format.py',
  '_modes.py',
  '_options.py',
  '_padding.py',
  '_plan.py',
  '_prepared.py',
  '_problem.py',
  '_streaming.py',
  '_threads.py',
  '_torch.py',
  'ndimage.py',
  'nn.py',
  'py.typed',
  'signal.py',
]
package = []
foreach source : package_sources
  package += import('fs').copyfile(source)
endforeach

# The library's objects are linked in, so a wheel needs no other file.
package += python.extension_module(
  '_olaconv',
  binding_sources,
  objects: [libolaconv.extract_all_objects(recursive: false), cpu_kernel_objects],
  include_directories: public_includes,
  cpp_args: nanobind_args,
  dependencies: [python_dep, library_deps],
  link_with: nanobind,
  link_language: 'cpp',
  link_args: '-Wl,--version-script=' + binding_script,
  link_depends: binding_script,
  override_options: 'optimization=1',
  subdir: 'olaconv',
  install: get_option('wheel'),
  install_tag: 'python-runtime',
)
if get_option('wheel')
  python.install_sources(package_sources, subdir: 'olaconv')
endif
