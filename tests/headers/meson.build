# Each public header must compile by itself, strictly, as C11 and as C++, with no CUDA header.
header_languages = {'c': 'c_std=c11'}
if add_languages('cpp', required: false, native: false)
  header_languages += {'cpp': 'cpp_std=c++11'}
endif

fs = import('fs')
foreach header : public_headers
  foreach language, standard : header_languages
    name = '@0@-as-@1@'.format(fs.stem(header), language)
    program = executable(
      name,
      configure_file(
        input: 'alone.in',
        output: name + '.' + language,
        configuration: {'HEADER': fs.name(header)},
      ),
      implicit_include_directories: false,
      dependencies: olaconv_dep,
      override_options: [standard, 'warning_level=3', 'werror=true'],
    )
    test(name, program, suite: 'headers')
  endforeach
endforeach
