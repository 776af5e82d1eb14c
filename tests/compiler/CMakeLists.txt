file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
learnsim_device_test(compiler SOURCES ${sources})

# Gives the linter a compile command. fuzz.sh builds the fuzzer.
add_library(fuzz_program OBJECT EXCLUDE_FROM_ALL fuzz_program.cpp)
target_link_libraries(fuzz_program PRIVATE learnsim_host)
