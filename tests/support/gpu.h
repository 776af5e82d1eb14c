// Selects a GPU for a test.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "kernels/cuda/runtime.h"
#include "tests/simt/control.h"

namespace learnsim {

// Selects the first GPU. If there is none, marks the test as skipped, or as failed if
// LEARNSIM_REQUIRE_GPU=1. Call it in SetUp(), or begin a test with `if (!select_test_gpu())
// return;`.
inline std::optional<gpu::DeviceInfo> select_test_gpu() {
  const gpu::DeviceList device_list = gpu::enumerate_devices();
  if (!device_list.devices.empty()) {
    gpu::select_device(device_list.devices.front());
    return device_list.devices.front();
  }
  [&] {
    const char* required = std::getenv("LEARNSIM_REQUIRE_GPU");
    if (required != nullptr && std::string_view(required) == "1") {
      FAIL() << "LEARNSIM_REQUIRE_GPU=1, but no GPU is usable: " << device_list.error_message;
    }
    GTEST_SKIP() << device_list.error_message;
  }();
  return std::nullopt;
}

// Whether CUDA kernels run in the CPU emulator, in which case a test must be small.
inline bool is_gpu_emulated() {
  const gpu::DeviceList device_list = gpu::enumerate_devices();
  return !device_list.devices.empty() && device_list.devices.front().name == simt::kDeviceName;
}

}  // namespace learnsim
