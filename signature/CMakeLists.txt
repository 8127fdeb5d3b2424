add_library(signature STATIC signature.cpp triton_type.cpp)
