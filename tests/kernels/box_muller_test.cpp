// The GPU's double-precision Box-Muller transform, against the C library's functions.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tests/kernels/box_muller_kernels.h"
#include "tests/reference/random.h"
#include "tests/support/gpu.h"

namespace learnsim {
namespace {

TEST(cudaBoxMuller, IsAccurateForExtremeAndRandomWords) {
  if (!select_test_gpu()) return;
  // The ends of both ranges, and each side of |u| = ½ and √½, where the exponents change.
  const std::uint32_t extremes[] = {0,          1,          ~0U,        0x7fffffff, 0x80000000,
                                    0x3fffffff, 0x40000000, 0x5a8277ff, 0x5a827800, 0x5a82799a};
  std::vector<std::uint32_t> words;
  for (const std::uint32_t a : extremes) {
    for (const std::uint32_t b : extremes) words.insert(words.end(), {a, b});
  }
  std::mt19937 random(4);
  while (words.size() < 1 << 16) {
    const auto word = static_cast<std::int32_t>(random());
    words.push_back(random() % 2 == 0 ? word : word >> random() % 31);
  }
  const std::vector<double> normals = run_gpu_box_muller(words);
  for (std::size_t index = 0; index < words.size(); index += 2) {
    const auto expected = reference::box_muller(words[index], words[index + 1]);
    const double tolerance = 3e-15 * std::hypot(expected[0], expected[1]);
    ASSERT_NEAR(normals[index], expected[0], tolerance) << index;
    ASSERT_NEAR(normals[index + 1], expected[1], tolerance) << index;
  }
}

}  // namespace
}  // namespace learnsim
