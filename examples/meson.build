executable('first', 'first.c', dependencies: olaconv_dep)

# Each of these is built when its library is present.
foreach name, library : {'blur': 'libpng', 'reverb': 'sndfile'}
  library_dep = dependency(library, required: false, include_type: 'system')
  if library_dep.found()
    executable(name, name + '.c', 'common.c', dependencies: [olaconv_dep, library_dep, system_deps])
  endif
endforeach
