execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS native/*.cpp)
# A domain of our own keeps our exception translator away from other nanobind modules.
nanobind_add_module(_native FREE_THREADED NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN kernlaunch ${sources})
target_link_libraries(_native PRIVATE launcher)
find_package_headers(DLPACK_INCLUDE apache-tvm-ffi dlpack/dlpack.h)
target_include_directories(_native SYSTEM PRIVATE ${DLPACK_INCLUDE})
# Hosts with no compiler often have an old C++ library, or none.
target_link_options(_native PRIVATE -static-libstdc++
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(_native PRIVATE LINKER:--wrap=__gxx_personality_v0)  # See thread_exit.cpp.

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION .)
  install(FILES kernlaunch.pth DESTINATION ${SKBUILD_PLATLIB_DIR})
  if(KERNLAUNCH_LICENCES)
    install(DIRECTORY ${KERNLAUNCH_LICENCES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endif()
