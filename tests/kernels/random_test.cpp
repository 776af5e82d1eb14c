// Tests the CPU random number generators on every instruction set.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "kernels/simd/dispatch.h"
#include "tests/reference/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/kernels/random_test.cpp"
#include <hwy/foreach_target.h>

#include "kernels/random/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// Returns the Philox output of each SIMD lane. Lane i uses `counter` with i added to the word at
// index `varying_word`, which is 0 or 1.
std::vector<reference::Block> run_simd_philox(reference::Block counter, std::uint64_t seed,
                                              int varying_word) {
  constexpr std::ptrdiff_t kRowSize = std::ptrdiff_t{kPhiloxUnroll} * kLanes<float>;
  AlignedVector<std::uint32_t> words(4 * kRowSize);
  const auto vary_word0 = [&](int vector_index) HWY_ATTR {
    return philox::Counter{make_lane_sequence(counter[0] + vector_index * kLanes<float>),
                           counter[1], counter[2], counter[3]};
  };
  const auto vary_word1 = [&](int vector_index) HWY_ATTR {
    return philox::Counter{counter[0],
                           make_lane_sequence(counter[1] + vector_index * kLanes<float>),
                           counter[2], counter[3]};
  };
  if (varying_word == 0)
    generate_philox_rows(seed, kPhiloxUnroll, vary_word0, words.data(), kRowSize);
  if (varying_word == 1)
    generate_philox_rows(seed, kPhiloxUnroll, vary_word1, words.data(), kRowSize);
  std::vector<reference::Block> blocks(kRowSize);
  for (int index = 0; index < 4 * kRowSize; ++index)
    blocks[index % kRowSize][index / kRowSize] = words[index];
  return blocks;
}

template <class Real>
std::vector<double> run_simd_box_muller(const AlignedVector<std::uint32_t>& words) {
  AlignedVector<Real> normals(words.size());
  box_muller(words.data(), words.size() / 2, words.size() / 2, normals.data());
  return {normals.begin(), normals.end()};
}

// Returns `count` standard normal values per step, from NormalsAcrossTrials if `across_trials` and
// otherwise from NormalsWithinTrial.
std::vector<double> generate_simd_normals(const Stream& stream, int step_count, int count,
                                          bool across_trials) {
  std::vector<double> values;
  NormalsAcrossTrials<float> across_trials_generator(count, step_count);
  NormalsWithinTrial<float> within_trial_generator(count, step_count);
  constexpr int kLane = kLanes<float> - 1;
  across_trials_generator.draw({stream.seed, stream.trial - kLane, stream.stream_id}, 0,
                               step_count);
  within_trial_generator.draw(stream, 0, step_count);
  for (int step = 0; step < step_count; ++step) {
    for (int k = 0; k < count; ++k) {
      values.push_back(across_trials ? across_trials_generator.get_normals(
                                           step)[k * across_trials_generator.get_stride() + kLane]
                                     : within_trial_generator.get_normals(step)[k]);
    }
  }
  return values;
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace learnsim {
namespace {

class Random : public testing::TestWithParam<Isa> {};
INSTANTIATE_TEST_SUITE_P(On, Random, testing::ValuesIn(get_supported_isas()),
                         [](const auto& test) { return std::string(to_text(test.param)); });

TEST_P(Random, PhiloxMatchesKnownAnswerVectors) {
  struct KnownAnswer {
    reference::Block counter;
    std::uint64_t seed;
    reference::Block result;
  };
  // From Random123's known-answer vectors.
  for (const KnownAnswer& answer :
       {KnownAnswer{{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        KnownAnswer{{~0U, ~0U, ~0U, ~0U}, ~0ULL, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        KnownAnswer{{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                    0x299f31d0a4093822,
                    {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}}) {
    EXPECT_EQ(reference::philox(answer.counter, answer.seed), answer.result);
    EXPECT_EQ(LEARNSIM_FOR_ISA(GetParam(), run_simd_philox)(answer.counter, answer.seed, 0)[0],
              answer.result);
  }
}

TEST_P(Random, PhiloxMatchesTheReferenceInEveryLane) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    reference::Block counter;
    for (std::uint32_t& word : counter) word = random();
    const std::uint64_t seed = random();
    const int varying_word = round % 2;
    for (const auto& block :
         LEARNSIM_FOR_ISA(GetParam(), run_simd_philox)(counter, seed, varying_word)) {
      ASSERT_EQ(block, reference::philox(counter, seed));
      ++counter[varying_word];
    }
  }
}

TEST_P(Random, BoxMullerIsAccurateForExtremeAndRandomWords) {
  constexpr std::size_t kPairCount = 1 << 14;
  const std::uint32_t extremes[] = {0, 1, ~0U, 0x7fffffff, 0x80000000, 0x40000000, 0x5a82799a};
  std::mt19937 random(2);
  AlignedVector<std::uint32_t> words(2 * kPairCount);
  for (std::uint32_t& word : words) word = static_cast<std::int32_t>(random()) >> random() % 24;
  for (std::size_t k = 0; k < 49; ++k) {
    words[k] = extremes[k % 7];
    words[kPairCount + k] = extremes[k / 7];
  }
  const auto singles = LEARNSIM_FOR_ISA(GetParam(), run_simd_box_muller<float>)(words);
  const auto doubles = LEARNSIM_FOR_ISA(GetParam(), run_simd_box_muller<double>)(words);
  for (std::size_t k = 0; k < kPairCount; ++k) {
    const auto exact = reference::box_muller(words[k], words[kPairCount + k]);
    const double radius = std::hypot(exact[0], exact[1]);
    for (std::size_t half = 0; half < 2; ++half) {
      // The Box-Muller radius is sqrt(-2 log |u|) for a uniform value u. Rounding u to a float
      // changes a small radius by the rounding error divided by the radius.
      ASSERT_NEAR(singles[half * kPairCount + k], exact[half], 5e-7 * radius + 1e-7 / radius) << k;
      ASSERT_NEAR(doubles[half * kPairCount + k], exact[half], 1e-15 + 3e-15 * radius) << k;
    }
  }
}

TEST_P(Random, BothGeneratorsMatchTheReferenceAtEveryLength) {
  const Stream stream = {0xfedcba9876543210, 3'999'999'999, StreamId::kPerturbation};
  for (int count = 1; count <= 70; ++count) {
    const int step_count = 1 + count % 5;
    for (const bool across_trials : {false, true}) {
      const auto values = LEARNSIM_FOR_ISA(GetParam(), generate_simd_normals)(stream, step_count,
                                                                              count, across_trials);
      for (int index = 0; index < step_count * count; ++index) {
        ASSERT_NEAR(values[index],
                    reference::generate_normals(stream, index / count, count)[index % count], 2e-5);
      }
    }
  }
}

TEST_P(Random, NormalsHaveExpectedMomentsTailsAndNoCorrelation) {
  constexpr int kCount = 1000;
  const auto z =
      LEARNSIM_FOR_ISA(GetParam(), generate_simd_normals)({7, 99, StreamId::kInput},
                                                          /*step_count=*/1000, kCount, false);
  // Each mean is within 4.5 standard errors of its expected value for a normal distribution.
  const auto expect_mean = [&](const auto& term, double mean, double variance) {
    double sum = 0;
    for (std::size_t k = kCount; k < z.size(); ++k) sum += term(k);
    const double n = static_cast<double>(z.size() - kCount);
    EXPECT_NEAR(sum / n, mean, 4.5 * std::sqrt(variance / n));
  };
  const auto compute_moment = [](int power) {
    double product = power % 2 == 0 ? 1 : 0;
    for (int factor = power - 1; factor > 1; factor -= 2) product *= factor;
    return product;
  };
  for (int power = 1; power <= 6; ++power) {
    expect_mean([&](std::size_t k) { return std::pow(z[k], power); }, compute_moment(power),
                compute_moment(2 * power) - compute_moment(power) * compute_moment(power));
  }
  for (const double threshold : {0.0, 0.01, 1.0, 2.0, 3.0, 4.0}) {
    const double p = std::erfc(threshold / std::sqrt(2)) / 2;
    expect_mean([&](std::size_t k) { return z[k] > threshold; }, p, p * (1 - p));
    expect_mean([&](std::size_t k) { return z[k] < -threshold; }, p, p * (1 - p));
  }
  for (const int lag : {1, 2, 4, kCount}) {
    expect_mean([&](std::size_t k) { return z[k] * z[k - lag]; }, 0, 1);
    expect_mean([&](std::size_t k) { return (z[k] * z[k] - 1) * (z[k - lag] * z[k - lag] - 1); }, 0,
                4);
  }
}

}  // namespace
}  // namespace learnsim
#endif
