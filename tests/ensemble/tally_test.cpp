// Tests trial sets, tallies (the accumulated statistics of finished trials) and their
// serialization.
#include "host/execution/tally.h"

#include <gtest/gtest.h>

#include <bitset>
#include <cfloat>
#include <string_view>

#include "host/statistics/accumulator.h"
#include "tests/ensemble/fake.h"

namespace learnsim {
namespace {

using namespace std::string_view_literals;
using Bits = std::bitset<64>;

Bits to_bitset(const TrialSet& set) {
  Bits bits;
  for (const TrialRange& range : set.get_ranges()) {
    EXPECT_LT(range.first, range.end);
    EXPECT_TRUE((bits >> (range.first > 0 ? range.first - 1 : 0)).none());
    for (std::uint64_t trial = range.first; trial < range.end; ++trial) bits.set(trial);
  }
  EXPECT_EQ(set.size(), bits.count());
  return bits;
}

TEST(TrialSet, OperationsMatchBitset) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    TrialSet sets[2];
    Bits bits[2];
    for (int k = 0; k < 12; ++k) {
      const std::uint64_t first = random() % 50;
      const std::uint64_t size = random() % 12;
      sets[k % 2].add(TrialRange{first, first + size});
      bits[k % 2] |= ((std::uint64_t{1} << size) - 1) << first;
    }
    ASSERT_EQ(to_bitset(sets[0]), bits[0]);
    ASSERT_EQ(to_bitset(sets[0].subtract(sets[1])), bits[0] & ~bits[1]);
    ASSERT_EQ(to_bitset(sets[0].intersect(sets[1])), bits[0] & bits[1]);
    ASSERT_EQ(to_bitset(compute_union(sets)), bits[0] | bits[1]);
  }
}

TEST(TrialSet, FormatsItsRanges) {
  TrialSet set({0, 100});
  set.add(TrialRange{120, 121});
  EXPECT_EQ(set.to_string(), "0 to 99 and 120");
  for (std::uint64_t first = 200; first < 260; first += 10) set.add(TrialRange{first, first + 2});
  EXPECT_EQ(set.to_string(),
            "0 to 99, 120, 200 to 201, 210 to 211, 220 to 221, 230 to 231 and 4 more");
}

TEST(Tally, FindsAndRejectsOverlappingTrials) {
  std::mt19937 random(1);
  const std::deque<FakeSimulator> fakes = make_random_fakes(3, random);
  const Ensemble ensemble = make_ensemble(fakes);
  Tally tally = run_trials(ensemble, {0, 30});
  const std::string before = serialize_tally(tally);
  const Tally other = run_trials(ensemble, {20, 50});
  EXPECT_EQ(tally.find_overlap(other), TrialSet({20, 30}));
  EXPECT_THROW(tally.merge(other), InputError);
  EXPECT_EQ(serialize_tally(tally), before);

  const Tally last = run_trials(ensemble, {kTrialIndexLimit - 5, kTrialIndexLimit});
  const auto time = tally.get_time() + last.get_time();
  tally.merge(deserialize_tally(serialize_tally(last), ensemble));
  EXPECT_EQ(tally.get_time(), time);
  EXPECT_EQ(tally.get_missing_trials({0, kTrialIndexLimit}), TrialSet({30, kTrialIndexLimit - 5}));
}

TEST(Accumulator, StateRoundTripsExtremeDoubles) {
  for (const std::vector<double>& values : {std::vector{DBL_MAX, DBL_MAX, DBL_TRUE_MIN},
                                            {-DBL_MAX, -DBL_TRUE_MIN},
                                            {1.5, -1.5},
                                            {0.0}}) {
    Accumulator accumulator;
    accumulator.add(values);
    for (std::uint64_t count = values.size(); count <= kTrialIndexLimit; count *= 2) {
      const Accumulator::State state = accumulator.get_state();
      ASSERT_TRUE(state.is_valid_for_count(count));
      ASSERT_FALSE(state.is_valid_for_count(count + 1));
      const Accumulator copy(state);
      ASSERT_EQ(copy.compute_summary().mean, accumulator.compute_summary().mean);
      accumulator.merge(copy);
    }
  }
}

// A tally in format 1, written by hand from the description in host/execution/tally_encoding.h. The
// curve's values in trials 0 to 3 are -1, -1, -2 and 0. The histogram's bucket keys are
// 0x3fffffff for -2 and 0x400fffff for -1.
constexpr std::string_view kVersion1Bytes =
    "\x08\x01\x10\x01\x18\xe8\x07\x22\x03"
    "cpu"
    "\x2a\x1a\x08\x02\x10\x00\x1a\x02\x00\x04\x22\x10"  // the variant, with one saved trial
    "\0\0\0\0\0\0\xf0\xbf\0\0\0\0\0\0\xf0\x7f"
    "\x32\x47\x0a\x05\0\0\0\x01\0"                              // the curve
    "\x11\0\0\0\0\0\0\0\xc0\x19\0\0\0\0\0\0\xf0\xbf"            // min -2, max -1
    "\x22\x0e\x08\x01\x10\x10\x1a\x08\0\0\0\0\0\0\x20\0"        // sum: -4 × 2^(51 + 64 × 16)
    "\x2a\x0e\x08\x00\x10\x21\x1a\x08\0\0\0\0\x80\x01\0\0"      // squares: 6 × 2^(38 + 64 × 33)
    "\x30\x00\x3a\x0a\xfe\xff\xff\xff\x07\x81\x80\x80\x01\x02"  // histogram of -2 and -1
    "\x32\x07\x0a\x05\x03\0\0\0\x01"sv;                         // the measure

TEST(Encoding, ReadsVersion1) {
  const FakeSimulator fake(1, {9});
  const Ensemble ensemble({&fake}, 0, 1, {1});
  const Tally tally = deserialize_tally(kVersion1Bytes, ensemble);
  EXPECT_EQ(tally.get_seconds(), 1e-6);
  EXPECT_EQ(tally.get_device_names(), std::set<std::string>{"cpu"});
  EXPECT_EQ(tally.get_completed_trials(0), TrialSet({0, 4}));
  const Summary curve = tally.get_values(0).compute_summary(0);
  EXPECT_EQ(curve.mean, -1);
  EXPECT_EQ(curve.median, -1);
  EXPECT_DOUBLE_EQ(curve.sd, std::sqrt(2.0 / 3));
  EXPECT_EQ(tally.get_values(0).compute_summary(1).missing_count, 3);
  EXPECT_EQ(tally.get_values(0).compute_summary(1).diverged_count, 1);
  EXPECT_EQ(
      std::get<0>(
          RowFormat(ensemble, 0).unpack(tally.get_saved_trials(0).concatenate_rows())[0].values),
      std::vector{-1.0});
  EXPECT_EQ(deserialize_tally(serialize_tally(tally), ensemble).get_values(0).compute_summary(0).sd,
            curve.sd);
}

TEST(Encoding, RejectsAnotherEnsembleAndALaterVersion) {
  const FakeSimulator fake(1, {9});
  const FakeSimulator longer(1, {5, 9});
  for (const Ensemble& other :
       {Ensemble({&fake}, 0, 2, {1}), Ensemble({&fake}, 0, 1, {2}), Ensemble({&fake}, 0, 1),
        Ensemble({&fake}, 0, 1, {1, true}), Ensemble({&longer}, 0, 1, {1}),
        Ensemble({&fake, &fake}, 0, 1, {1})}) {
    EXPECT_THROW(deserialize_tally(kVersion1Bytes, other), InputError);
  }
  try {
    deserialize_tally("\x08\x7f", Ensemble({&fake}, 0, 1));
    ADD_FAILURE();
  } catch (const InputError& error) {
    EXPECT_NE(std::string_view(error.what()).find("later release"), std::string_view::npos);
  }
}

TEST(Encoding, CorruptedBytesThrowOrDecodeToValidTally) {
  std::mt19937 random(4);
  const std::deque<FakeSimulator> fakes = make_random_fakes(2, random);
  const Ensemble ensemble = make_ensemble(fakes, 1, {2, true});
  const Tally other = run_trials(ensemble, {100'000, 100'010});
  for (const std::uint64_t trials : {6, 1500}) {
    Tally original = run_trials(ensemble, {0, trials});
    const std::string bytes = encode_ignoring_time(original);
    for (std::size_t size = 0; size < bytes.size(); size += 1 + size / 100) {
      EXPECT_THROW(deserialize_tally(bytes.substr(0, size), ensemble), InputError) << size;
    }
    int rejected_count = 0;
    const int round_count = trials > 6 ? 300 : 5000;
    for (int round = 0; round < round_count; ++round) {
      std::string damaged = bytes;
      const std::size_t offset = random() % bytes.size();
      if (round % 2 == 0) {
        damaged[offset] = static_cast<char>(damaged[offset] ^ 1 << random() % 8);
      } else {
        damaged.replace(offset, random() % 4, random() % 4,
                        static_cast<char>(round % 3 == 0 ? 0xff : random()));
      }
      Tally tally(ensemble);
      try {
        tally = deserialize_tally(damaged, ensemble);
      } catch (const InputError&) {
        ++rejected_count;
        continue;
      }
      if (tally.find_overlap(other).empty()) tally.merge(other);
      tally = deserialize_tally(serialize_tally(tally), ensemble);
      for (std::size_t k = 0; k + 1 < tally.get_values(0).size(); ++k) {
        const Summary summary = tally.get_values(0).compute_summary(k);
        ASSERT_EQ(summary.trial_count + summary.missing_count,
                  tally.get_completed_trials(0).size());
        ASSERT_GE(summary.sd, 0);
        ASSERT_LE(summary.q05, summary.q95);
      }
    }
    EXPECT_GT(rejected_count, round_count / 4);
    EXPECT_LT(rejected_count, round_count);
  }
}

}  // namespace
}  // namespace learnsim
