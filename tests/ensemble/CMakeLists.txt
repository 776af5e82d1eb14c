file(GLOB sources CONFIGURE_DEPENDS *.cpp)
learnsim_device_test(ensemble SOURCES ${sources})
