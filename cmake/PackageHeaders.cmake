# Sets VARIABLE to the include folder in which a Python distribution ships HEADER, unless the
# caller has set it. Headers come from their makers' packages, so no toolkit is needed.
function(find_package_headers variable distribution header)
  if(${variable})
    return()
  endif()
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "
from importlib.metadata import files
path = next(str(f.locate()) for f in files('${distribution}') if str(f).endswith('include/${header}'))
print(path.removesuffix('/${header}'), end='')"
    OUTPUT_VARIABLE folder RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${header} was not found: pip install ${distribution}, or set ${variable}")
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()
