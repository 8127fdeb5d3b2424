find_package(GTest REQUIRED)

add_executable(core_tests c_api_test.cpp plan_test.cpp tensor_map_test.cpp triton_type_test.cpp)
target_link_libraries(core_tests PRIVATE launcher kernlaunch dryrun GTest::gmock GTest::gtest_main)
# Nothing calls the dry-run driver by name: the launcher finds it already loaded.
target_link_options(core_tests PRIVATE LINKER:--no-as-needed)
add_test(NAME core_tests COMMAND core_tests)
