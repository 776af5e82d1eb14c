learnsim_host_test(report
  SOURCES analysis_test.cpp figures_test.cpp formats_test.cpp intervals_test.cpp network_test.cpp
          output_test.cpp stored_test.cpp sweep_test.cpp
  DEFINITIONS STORED_RESULTS="${CMAKE_CURRENT_SOURCE_DIR}/stored")
