add_library(launcher STATIC
  capture.cpp device.cpp driver.cpp error.cpp kernel.cpp lifetime.cpp memory.cpp module.cpp
  plan.cpp submit.cpp tensor_map.cpp)
target_include_directories(launcher SYSTEM PUBLIC ${CUDA_INCLUDE})
target_link_libraries(launcher PUBLIC signature Threads::Threads ${CMAKE_DL_LIBS})

add_library(kernlaunch SHARED c_api.cpp)
target_link_libraries(kernlaunch PRIVATE launcher)
target_include_directories(kernlaunch INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# It cannot be unloaded: the driver, and threads that end, call back into it.
target_link_options(kernlaunch PRIVATE -static-libstdc++ LINKER:--gc-sections LINKER:-z,defs,-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# In a wheel, the package's folder is the prefix. Wheels cannot hold the links that versions need.
install(TARGETS kernlaunch EXPORT kernlaunch LIBRARY DESTINATION lib)
install(FILES include/kernlaunch.h DESTINATION include)
install(EXPORT kernlaunch NAMESPACE kernlaunch:: FILE kernlaunchConfig.cmake
  DESTINATION lib/cmake/kernlaunch)
