learnsim_host_test(runs SOURCES interruption_test.cpp runs_test.cpp stopping_criterion_test.cpp
  DEFINITIONS STORED_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/stored")

# Gives the linter a compile command. fuzz.sh builds the fuzzer.
add_library(fuzz_checkpoint OBJECT EXCLUDE_FROM_ALL fuzz_checkpoint.cpp)
target_link_libraries(fuzz_checkpoint PRIVATE learnsim_host)
target_compile_definitions(fuzz_checkpoint PRIVATE STORED_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/stored")
