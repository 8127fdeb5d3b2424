# Without the fuzzer's runtime it is only compiled, so that it is linted and does not rot.
add_library(fuzz_target OBJECT readers_fuzzer.cpp)
if(KERNLAUNCH_FUZZ)
  add_executable(readers_fuzzer)
  target_link_libraries(readers_fuzzer PRIVATE fuzz_target signature)
  target_link_options(readers_fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
endif()
