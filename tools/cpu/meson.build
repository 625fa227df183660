# The builds of the CPU's kernels that include/internal/cpu/builds.h describes. Sets cpu_builds.
instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2_args = ['-mavx2', '-mfma', '-mf16c']
  instruction_sets += {
    'avx2': avx2_args,
    'avx512': avx2_args + ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw'],
  }
endif

cpu_builds = {}
foreach instructions, args : instruction_sets
  foreach real : ['float', 'double']
    name = instructions + '_' + real
    cpu_builds += {name: args + ['-DBUILD=' + name, '-DREAL=' + real, '-ffp-contract=fast']}
  endforeach
endforeach
