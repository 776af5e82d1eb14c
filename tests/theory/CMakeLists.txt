learnsim_test(theory SOURCES node_perturbation_test.cpp recurrence_test.cpp verdict_test.cpp
              LIBRARIES learnsim_host learnsim_gpu)
