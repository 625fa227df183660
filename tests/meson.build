# README.md here describes the suites and their settings.
if get_option('fuzzers')
  subdir('fuzz')
endif

if get_option('tests').allowed()
  pytest_python = import('python').find_installation('python3', modules: ['pytest'], required: false)
  pytest_args = ['-m', 'pytest', '-q', '--tb=short', '-p', 'no:cacheprovider']
  if pytest_python.found()
    subdir('bench')
    subdir('tools')
  else
    warning('The benchmark and the tools are not tested without pytest.')
  endif
endif

criterion_dep = dependency('criterion', required: get_option('tests'))
if not criterion_dep.found()
  subdir_done()
endif

subdir('compatibility')
subdir('headers')
subdir('shim') # sets have_shim and shim_dep

test_sources = files(
  'api/formats.c',
  'api/interface.c',
  'api/planner.c',
  'api/quantise.c',
  'api/refusals.c',
  'api/separate.c',
  'api/wisdom.c',
  'gradients/answers.c',
  'gradients/generator.c',
  'gradients/hard.c',
  'gradients/plans.c',
  'gradients/random.c',
  'gradients/reference.c',
  'gradients/refusals.c',
  'gradients/trial.c',
  'guest/contexts.c',
  'guest/pool.c',
  'guest/progress.c',
  'host/backend.c',
  'host/chunks.c',
  'solvers/activations.c',
  'solvers/answers.c',
  'solvers/arrays.c',
  'solvers/children.c',
  'solvers/cpu_copies.c',
  'solvers/edges.c',
  'solvers/feature_answers.c',
  'solvers/features.c',
  'solvers/guard.c',
  'solvers/guard_marks.c',
  'solvers/large_filters.c',
  'solvers/layer_variants.c',
  'solvers/layer_answers.c',
  'solvers/layers.c',
  'solvers/non_finite.c',
  'solvers/overlap_save.c',
  'solvers/plans.c',
  'solvers/promise.c',
  'solvers/properties.c',
  'solvers/random.c',
  'solvers/threads.c',
  'streaming/answers.c',
  'streaming/changes.c',
  'streaming/containment.c',
  'streaming/feed.c',
  'streaming/real_time.c',
  'streaming/refusals.c',
  'streaming/state.c',
  'support/buffer.c',
  'support/cards.c',
  'support/generator.c',
  'support/harness.c',
  'support/pattern.c',
  'support/shape.c',
  'support/trial.c',
  'support/watch.c',
  'trust/allocations.c',
  'trust/faults.c',
  'trust/limits.c',
  'trust/offsets.c',
  'verifier/bounds.c',
  'verifier/gradients.c',
  'verifier/layers.c',
  'verifier/reports.c',
)
if get_option('bench')
  test_sources += fit_sources + sweep_sources + files('bench/crossover.c', 'bench/fit.c')
endif
test_args = ['-DOLACONV_REQUIRE_GPU=@0@'.format(get_option('require_gpu').to_int())]

# support/cards.c stands in for the first of these, and support/watch.c watches the rest.
wrap_args = []
foreach name : [
  'gpu_facts',
  'aligned_alloc',
  'calloc',
  'clock_gettime',
  'gpu_allocate',
  'gpu_enter',
  'gpu_event_record',
  'gpu_event_wait',
  'gpu_in_use',
  'gpu_pin',
  'gpu_wait',
  'malloc',
  'posix_memalign',
  'pthread_create',
  'pthread_mutex_lock',
  'realloc',
]
  wrap_args += '-Wl,--wrap=' + name
endforeach

# The library's own objects, since the tests reach functions that it does not export.
native_tests = executable(
  'olaconv-tests',
  test_sources + (have_cuda ? files('gradients/gpu.c', 'guest/captures.c', 'solvers/gpu.c', 'trust/concurrency.c') : []),
  objects: library_objects,
  include_directories: internal_includes,
  implicit_include_directories: false,
  c_args: test_args + (have_cuda ? ['-DOLACONV_WITH_CUDA'] : []),
  dependencies: [criterion_dep, have_cuda ? cudart_dep : system_deps],
  link_args: wrap_args,
  link_language: 'c',
)

host_suites = '@(formats|interface|planner|quantise|refusals|reports|wisdom|without_cufft)'
foreach name, pattern : {'api': host_suites, 'bounds': 'bounds', 'solvers': 'cpu_*'}
  test(name, native_tests, args: ['--filter', pattern + '/*'], suite: 'cpu', timeout: 600)
endforeach

# The run above has the widest instructions that the processor has. These are olaconv_instructions.
foreach name, number : {'portable': '1', 'avx2': '2'}
  test(
    'solvers-' + name,
    native_tests,
    args: ['--filter', 'cpu_@(answers/*|features/*|non_finite/random*|random/*|edges/@(images|layers|signals*|interleaved*))'],
    env: {'OLACONV_TEST_INSTRUCTIONS': number, 'OLACONV_TEST_PROBLEMS': '30'},
    suite: 'cpu',
    timeout: 600,
  )
endforeach

# Each of these exits as skipped without a GPU. The second measures the card's free memory.
test('solvers', native_tests, args: ['--filter', 'cuda_!(memory)/*'], suite: 'gpu', timeout: 600)
test(
  'memory',
  native_tests,
  args: ['--filter', 'cuda_memory/*', '--jobs', '1'],
  suite: 'gpu',
  is_parallel: false,
  timeout: 600,
)

if have_shim
  shim_tests = executable(
    'olaconv-shim-tests',
    test_sources + files('api/without_cufft.c', 'guest/machines.c'),
    # Each test is a process, which would spend most of its start relocating the sanitizers' tables.
    link_args: wrap_args + ['-Wl,--wrap=dlopen,--wrap=shim_launch', '-no-pie'],
    implicit_include_directories: false,
    c_args: test_args,
    dependencies: [criterion_dep, shim_dep],
    override_options: 'optimization=1',
  )
  # Without these, a leak or undefined behaviour is printed and the test still passes.
  sanitizer_options = 'abort_on_error=1:halt_on_error=1'
  foreach name, pattern : {'api': host_suites, 'cpu-solvers': 'cpu_*', 'cuda-solvers': 'cuda_*'}
    test(
      name,
      shim_tests,
      args: ['--filter', pattern + '/*'],
      env: {'ASAN_OPTIONS': sanitizer_options, 'UBSAN_OPTIONS': sanitizer_options},
      suite: 'shim',
      timeout: 1200,
    )
  endforeach
endif
