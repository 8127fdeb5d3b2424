add_library(signature STATIC
  cubin.cpp element.cpp fatbin.cpp image.cpp ir_limits.cpp llvm_ir.cpp mangled.cpp own_stack.cpp
  ptx.cpp signature.cpp triton_type.cpp)
target_link_libraries(signature PRIVATE static_llvm)
# LLVM's headers assert about hostile input that its release builds handle.
target_compile_definitions(signature PRIVATE NDEBUG)
