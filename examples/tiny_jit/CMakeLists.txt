cmake_minimum_required(VERSION 3.22)
project(tiny_jit LANGUAGES C)

find_package(kernlaunch REQUIRED)

add_executable(tiny_jit tiny_jit.c)
target_link_libraries(tiny_jit PRIVATE kernlaunch::kernlaunch)
