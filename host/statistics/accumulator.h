// The statistics of one recorded quantity.
// kernels/statistics/bucket.h defines the histogram's buckets and shift, and kUnitExponent.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "host/statistics/exact_sum.h"
#include "host/statistics/histogram.h"
#include "host/statistics/summary.h"
#include "kernels/statistics/reduce.h"

namespace learnsim {

// Holds only exact integers, the minimum and the maximum, so the summary is bit-identical for any
// partition and order of the same values.
class Accumulator {
 public:
  // The serialized state. It depends only on the values that were added.
  struct State {
    std::array<std::uint64_t, statistics::kSpecialBucketCount> special_counts = {};
    // The remaining fields describe the regular (finite, nonzero) values.
    double min = std::numeric_limits<double>::infinity();
    double max = -std::numeric_limits<double>::infinity();
    ExactSum::Digits sum;
    ExactSum::Digits sum_of_squares;
    int histogram_shift = 0;
    std::vector<Histogram::Bucket> buckets;

    // Whether the state is consistent with `count` values (at most 2^32). Merging valid states
    // gives a valid state.
    bool is_valid_for_count(std::uint64_t count) const;
  };

  Accumulator() = default;
  // Constructs an empty accumulator for values that will be merged into an accumulator whose
  // histogram is at `histogram_shift`.
  explicit Accumulator(int histogram_shift) : histogram_({}, histogram_shift) {}
  explicit Accumulator(State state);
  State get_state() const;

  // The number of values, including missing ones.
  std::uint64_t get_count() const;

  // NaN counts as missing, and an infinity as diverged.
  void add(std::span<const double> values);
  void merge(const Accumulator& other);

  // Quantiles interpolate linearly between two order statistics, as NumPy's do by default, and
  // quantile_error bounds the relative error of those order statistics. If any value is
  // kDivergedValue, the mean is undefined, and so are the quantiles unless `ranking` gives diverged
  // values a rank.
  Summary compute_summary(const Ranking& ranking = {}) const;
  // Like compute_summary() without the quantiles, and much faster.
  Summary compute_moments(const Ranking& ranking = {}) const;

  // The 95% interval of the median between two order statistics, for any distribution. An end is
  // infinite if it falls on a trial that has only a Rank, except that a lower end is then
  // Ranking::censoring_time. It is empty for fewer than 6 trials.
  Interval compute_median_interval(const Ranking& ranking = {}) const;

  int get_shift() const { return histogram_.get_shift(); }
  // Adds values that were reduced on the GPU, with a Column::shift of at most get_shift().
  void add(const statistics::ReducedChunk& chunk);

 private:
  class OrderStatistics;

  void add_block(std::span<const double> values);
  Summary compute_finite_moments() const;
  void set_quantiles(const Ranking& ranking, Summary& summary) const;

  std::array<std::uint64_t, statistics::kSpecialBucketCount> special_counts_ = {};
  // The remaining members describe the regular (finite, nonzero) values.
  std::uint64_t regular_count_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  ExactSum sum_;             // in units of 2^kUnitExponent
  ExactSum sum_of_squares_;  // in units of 2^(2 * kUnitExponent)
  Histogram histogram_;
};

}  // namespace learnsim
