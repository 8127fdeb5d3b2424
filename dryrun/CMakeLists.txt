find_package_headers(CUDA12_INCLUDE nvidia-cuda-runtime-cu12 cuda_runtime_api.h)
find_package_headers(CUDA_CRT_INCLUDE nvidia-cuda-crt crt/host_defines.h)

# Writes MACRO(name) for each name that PATTERN's first group finds in the headers.
function(list_names output macro pattern)
  set(names ${ARGN})
  foreach(header cuda.h cuda_runtime_api.h)
    file(READ ${CUDA_INCLUDE}/${header} text)
    string(REGEX MATCHALL "${pattern}" found "${text}")
    list(TRANSFORM found REPLACE "${pattern}" "\\1")
    list(APPEND names ${found})
  endforeach()
  list(REMOVE_DUPLICATES names)
  list(JOIN names ")\n${macro}(" body)
  file(CONFIGURE OUTPUT ${output} CONTENT "${macro}(${body})\n")
endfunction()

list_names(error_codes.inc ERROR_CODE "\n +(CUDA_ERROR_[A-Z_0-9]+) += " CUDA_SUCCESS)
# Prototypes, and the versioned names that macros give to some of them.
list_names(functions.inc FUNCTION "[ (\n](cu(da)?[A-Z][A-Za-z0-9]+(_v[0-9])?)[()\n]")

add_library(dryrun_cuda12 OBJECT device_properties.cpp)
target_include_directories(dryrun_cuda12 SYSTEM PRIVATE ${CUDA12_INCLUDE} ${CUDA_CRT_INCLUDE})

add_library(dryrun SHARED
  call.cpp cubin.cpp cudnn.cpp cupti.cpp device.cpp device_properties.cpp entry_points.cpp errors.cpp
  fatbin.cpp graph.cpp green_context.cpp launch.cpp library.cpp limit.cpp math_libraries.cpp
  memory.cpp memory_pool.cpp module.cpp ptx.cpp runtime.cpp runtime_kernels.cpp startup.cpp
  stream.cpp tensor_map.cpp trace.cpp unmodelled.cpp virtual_memory.cpp
  $<TARGET_OBJECTS:dryrun_cuda12>)
target_include_directories(dryrun SYSTEM PRIVATE
  ${CUDA_INCLUDE} ${CUDA_CRT_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dryrun PRIVATE static_compression Threads::Threads ${CMAKE_DL_LIBS})
# It is preloaded into programs that may bring a newer C++ library of their own.
target_link_options(dryrun PRIVATE -static-libstdc++ LINKER:-Bsymbolic
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(dryrun PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
# Never in lib/, where it would be mistaken for the driver.
install(TARGETS dryrun LIBRARY DESTINATION _dryrun)
install(FILES site/sitecustomize.py site/_unsaved_tuning.py DESTINATION _dryrun_site)
