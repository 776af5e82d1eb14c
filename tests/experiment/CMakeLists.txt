learnsim_host_test(experiment
  SOURCES base_test.cpp experiment_test.cpp limits_test.cpp settings_test.cpp sweep_test.cpp
  DEFINITIONS PRESET_DIRECTORY="${PROJECT_SOURCE_DIR}/data/presets")
