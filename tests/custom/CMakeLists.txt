learnsim_cli_test(custom "not emulated")
if(LEARNSIM_HAVE_CUDA)
  learnsim_cli_test(custom_simt emulated LEARNSIM_SIMT_PROGRAM=$<TARGET_FILE:learnsim-simt>)
endif()
