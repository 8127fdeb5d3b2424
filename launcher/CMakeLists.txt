add_library(launcher STATIC device.cpp driver.cpp error.cpp module.cpp plan.cpp tensor_map.cpp)
target_include_directories(launcher SYSTEM PUBLIC ${CUDA_INCLUDE})
target_link_libraries(launcher PUBLIC signature ${CMAKE_DL_LIBS})
