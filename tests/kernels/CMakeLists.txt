learnsim_test(kernels SOURCES random_test.cpp rule_contract_test.cpp LIBRARIES learnsim_cpu)
if(LEARNSIM_HAVE_CUDA)
  learnsim_test(curand SOURCES curand_test.cpp LIBRARIES learnsim_simt_source)

  learnsim_device_test(tensor_cores SOURCES tensor_cores_test.cpp
    CUDA_SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/tensor_core_kernels.cu)
  learnsim_device_test(box_muller SOURCES box_muller_test.cpp
    CUDA_SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/box_muller_kernels.cu)
endif()
