// Compares the reference Philox random number generator, against which every backend is tested,
// with cuRAND's implementation.
#include <cuda_runtime.h>
#include <curand_philox4x32_x.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/reference/random.h"

namespace learnsim {
namespace {

TEST(Curand, MatchesTheReferenceBitForBit) {
  std::mt19937 random(3);
  for (int round = 0; round < 10'000; ++round) {
    reference::Block counter;
    for (std::uint32_t& word : counter) word = random();
    const uint2 key = make_uint2(random(), random());
    const uint4 words =
        curand_Philox4x32_10(make_uint4(counter[0], counter[1], counter[2], counter[3]), key);
    ASSERT_EQ((reference::Block{words.x, words.y, words.z, words.w}),
              reference::philox(counter, std::uint64_t{key.y} << 32 | key.x));
  }
}

}  // namespace
}  // namespace learnsim
