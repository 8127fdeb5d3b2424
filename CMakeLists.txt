cmake_minimum_required(VERSION 3.22)
project(kernlaunch LANGUAGES CXX)

option(KERNLAUNCH_PYTHON "Build the Python extension" OFF)
option(KERNLAUNCH_FUZZ "Build the readers' fuzzer alone, with Clang and sanitizers" OFF)
set(KERNLAUNCH_LICENCES "" CACHE PATH "A folder of licences to put in the wheel")
set(KERNLAUNCH_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")
option(KERNLAUNCH_TESTS "Build the C++ tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# GCC reports these two wrongly: inside std::string, and for a loop over a view that is a temporary.
add_compile_options(-Wall -Wextra -fno-plt
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-dangling-reference>")
include_directories(${PROJECT_SOURCE_DIR})
find_package(Threads REQUIRED)

include(cmake/StaticLlvm.cmake)
if(KERNLAUNCH_FUZZ)
  add_compile_options(-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_subdirectory(signature)
  add_subdirectory(tests/fuzz)
  return()
endif()

if(KERNLAUNCH_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=${KERNLAUNCH_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${KERNLAUNCH_SANITIZE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
include(cmake/PackageHeaders.cmake)
find_package_headers(CUDA_INCLUDE nvidia-cuda-runtime cuda.h)

add_subdirectory(dryrun)

# A launch crosses all three layers, and is only fast when the compiler sees them together.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
add_subdirectory(signature)
add_subdirectory(launcher)
if(KERNLAUNCH_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(bindings)
endif()

if(KERNLAUNCH_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
  add_subdirectory(bench)
endif()
