// A fixture that runs a test on every back end.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "host/execution/device.h"
#include "tests/support/gpu.h"

namespace learnsim {

class DeviceTestFixture : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda") {
      if (select_test_gpu()) device = choose_device("cuda");
      return;
    }
    const std::vector<Isa> isas = get_supported_isas();
    const auto isa = std::ranges::find_if(isas, [](Isa supported) {
      return GetParam() == "cpu" || to_text(supported) == GetParam();
    });
    if (isa == isas.end()) GTEST_SKIP() << "this CPU or this build does not support " << GetParam();
    device = {*isa, 2};
  }

  // Whether the device is so slow that the test must use a small ensemble.
  bool is_slow_device() const {
#ifdef __SANITIZE_ADDRESS__
    if (!device.gpu) return true;
#endif
    return device.gpu ? is_gpu_emulated() : device.isa == Isa::kScalar;
  }

  Device device;
};

inline std::string get_device_test_name(const testing::TestParamInfo<std::string>& info) {
  return info.param;
}

}  // namespace learnsim

#define LEARNSIM_ON_EVERY_DEVICE(fixture)                                               \
  INSTANTIATE_TEST_SUITE_P(On, fixture,                                                 \
                           testing::Values("scalar", "sse4", "avx2", "avx512", "cuda"), \
                           ::learnsim::get_device_test_name)
// Runs the tests of `fixture` on the widest supported CPU instruction set, and on the GPU.
#define LEARNSIM_ON_BEST_DEVICES(fixture)                               \
  INSTANTIATE_TEST_SUITE_P(On, fixture, testing::Values("cpu", "cuda"), \
                           ::learnsim::get_device_test_name)
