file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
learnsim_device_test(models SOURCES ${sources})
