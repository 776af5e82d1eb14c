find_package(GTest REQUIRED)

# learnsim_test(NAME SOURCES ... LIBRARIES ...) makes NAME_tests and registers it with CTest.
function(learnsim_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_tests ${arg_SOURCES})
  target_compile_options(${name}_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Og>)
  target_link_libraries(${name}_tests PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

# learnsim_host_test(NAME SOURCES ... DEFINITIONS ...) adds tests of host/ that run no CUDA kernel.
# With LEARNSIM_LARGE_UNITS all of them form one unity unit, whose NAME is "host".
function(learnsim_host_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEFINITIONS" ${ARGN})
  if(LEARNSIM_LARGE_UNITS)
    set(name host)
  endif()
  if(NOT TARGET ${name}_tests)
    learnsim_test(${name} LIBRARIES learnsim_host learnsim_gpu)
  endif()
  target_sources(${name}_tests PRIVATE ${arg_SOURCES})
  target_compile_definitions(${name}_tests PRIVATE ${arg_DEFINITIONS})
endfunction()

foreach(part simt reference kernels experiment ensemble theory datasets report compiler models runs cli custom)
  add_subdirectory(${part})
endforeach()
if(LEARNSIM_PYTHON)
  add_subdirectory(python)
endif()
