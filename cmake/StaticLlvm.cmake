# Defines static_llvm and static_compression. Both are linked statically, so that users need neither
# installed, and so that Triton's own copy of LLVM never meets ours.

function(link_archive target name package)
  find_library(ARCHIVE_${name} lib${name}.a HINTS ${ARGN})
  if(NOT ARCHIVE_${name})
    message(FATAL_ERROR "lib${name}.a was not found: install ${package}")
  endif()
  target_link_libraries(${target} INTERFACE ${ARCHIVE_${name}})
endfunction()

add_library(static_compression INTERFACE)
link_archive(static_compression zstd libzstd-dev)
link_archive(static_compression lz4 liblz4-dev)
find_path(ZSTD_INCLUDE zstd.h REQUIRED)
find_path(LZ4_INCLUDE lz4.h REQUIRED)
target_include_directories(static_compression SYSTEM INTERFACE ${ZSTD_INCLUDE} ${LZ4_INCLUDE})

# The newest that has its libraries installed: IR is read only as new as the LLVM that reads it.
set(candidates "")
foreach(version RANGE 14 30)
  list(PREPEND candidates llvm-config-${version})
endforeach()
foreach(candidate ${LLVM_CONFIG} ${candidates} llvm-config)
  execute_process(COMMAND ${candidate} --link-static --libfiles asmparser object demangle
    OUTPUT_VARIABLE archives RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT failed OR LLVM_CONFIG)
    set(llvm_config ${candidate})
    break()
  endif()
endforeach()
if(failed)
  message(FATAL_ERROR "LLVM 14 or later was not found: install llvm-dev, or set LLVM_CONFIG")
endif()
foreach(query version includedir libdir system-libs)
  execute_process(COMMAND ${llvm_config} --link-static --${query}
    OUTPUT_VARIABLE llvm_${query} OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
message(STATUS "Linking LLVM ${llvm_version}")

add_library(static_llvm INTERFACE)
separate_arguments(archives)
target_include_directories(static_llvm SYSTEM INTERFACE ${llvm_includedir})
target_link_libraries(static_llvm INTERFACE ${archives} static_compression Threads::Threads)
# Of what LLVM was built with, the parts that we use refer only to these.
if(llvm_system-libs MATCHES "-lz( |$)|libz\\.")
  link_archive(static_llvm z zlib1g-dev ${llvm_libdir})
endif()
if(llvm_system-libs MATCHES "tinfo")
  target_link_libraries(static_llvm INTERFACE tinfo)  # Debian's archive is not position-independent.
endif()
