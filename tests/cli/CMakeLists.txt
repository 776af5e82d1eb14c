# Prefer Debian's pytest-3, which scripts/test installs.
find_program(PYTEST NAMES pytest-3 pytest REQUIRED)

function(learnsim_cli_test name markers)
  add_test(NAME ${name} COMMAND ${PYTEST} -m "${markers} and not slow" -rfEsp
                                ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST ${name} PROPERTY ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    LEARNSIM_PROGRAM=$<TARGET_FILE:learnsim> LEARNSIM_TEST_CACHE=${PROJECT_BINARY_DIR}/tests/cache ${ARGN})
  # These take longest, so CTest starts them first.
  set_property(TEST ${name} PROPERTY COST 100)
endfunction()

learnsim_cli_test(cli "not emulated")

if(LEARNSIM_HAVE_CUDA)
  # The learnsim executable, linked against the GPU emulator (tests/simt).
  add_executable(learnsim-simt)
  target_link_libraries(learnsim-simt PRIVATE learnsim_cli learnsim_gpu_simt)
  set_target_properties(learnsim-simt PROPERTIES
    LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  if(TARGET learnsim_mpi)
    add_executable(learnsim-mpi-simt)
    target_link_libraries(learnsim-mpi-simt PRIVATE learnsim_mpi learnsim_gpu_simt)
    set_target_properties(learnsim-mpi-simt PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  endif()
  learnsim_cli_test(cli_simt emulated LEARNSIM_SIMT_PROGRAM=$<TARGET_FILE:learnsim-simt>)
endif()
