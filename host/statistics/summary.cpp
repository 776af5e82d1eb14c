#include "host/statistics/summary.h"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>
#include <numeric>

#include "host/statistics/accumulator.h"
#include "host/statistics/binomial.h"

namespace learnsim {
namespace {

namespace mp = boost::multiprecision;
using statistics::kIndeterminate;
using statistics::kMinusInfinity;
using statistics::kPlusInfinity;
using statistics::kUnitExponent;
using statistics::kZero;
// The largest intermediate is trial_count * sum_of_squares, of at most 64 + 64 + 2 * 2100 bits.
using BigInteger =
    mp::number<mp::cpp_int_backend<4352, 4352, mp::signed_magnitude, mp::unchecked, void>>;

static_assert(std::numeric_limits<long double>::max_exponent > 4096,
              "long double must hold the square of any double");

// Returns `sum` in units of 2^(64 × base_limb). `base_limb` must not exceed its first limb index.
BigInteger to_big_integer(const ExactSum& sum, int base_limb = 0) {
  BigInteger total = 0;
  for (auto limb = sum.get_limbs().rbegin(); limb != sum.get_limbs().rend(); ++limb) {
    total = (total << 64) + *limb;
  }
  return total << (64 * (sum.get_first_limb_index() - base_limb));
}

// Returns integer * 2^exponent, computed from the leading 64 bits of `integer`.
long double to_scaled_float(const BigInteger& integer, int exponent) {
  if (integer == 0) return 0;
  const BigInteger magnitude = abs(integer);
  const int dropped_bit_count = std::max(0, static_cast<int>(msb(magnitude)) - 63);
  const auto leading =
      static_cast<long double>(static_cast<std::uint64_t>(magnitude >> dropped_bit_count));
  return integer.sign() * std::ldexp(leading, exponent + dropped_bit_count);
}

// Converts a regular (finite, nonzero) value to the fixed-point units of the sum.
BigInteger to_sum_units(double value) {
  return BigInteger(statistics::to_band_units(value))
         << statistics::kBandWidth * statistics::get_band(value);
}

bool fits_in_words(const ExactSum::Digits& digits, std::size_t word_count) {
  return digits.first >= 0 && digits.first + digits.words.size() <= word_count;
}

}  // namespace

Accumulator::State Accumulator::get_state() const {
  Histogram histogram = histogram_;
  histogram.flush_pending_keys();
  return {special_counts_,
          min_,
          max_,
          sum_.to_digits(),
          sum_of_squares_.to_digits(),
          histogram.get_shift(),
          histogram.get_buckets()};
}

bool Accumulator::State::is_valid_for_count(std::uint64_t count) const {
  statistics::Uint128 regular_count = 0;
  for (const Histogram::Bucket& bucket : buckets) regular_count += bucket.count;
  if (std::accumulate(special_counts.begin(), special_counts.end(), regular_count) != count)
    return false;
  if (buckets.empty())
    return min > max && sum.words.empty() && sum_of_squares.words.empty() && histogram_shift == 0;

  // In fixed-point units a regular value has at most 2099 bits, and a count has at most 33 bits.
  constexpr std::size_t kSumWords = 34;
  constexpr std::size_t kSquaresWords = 67;
  if (!Histogram::is_valid(buckets, histogram_shift) || !fits_in_words(sum, kSumWords) ||
      !fits_in_words(sum_of_squares, kSquaresWords) ||
      statistics::get_bucket(min, histogram_shift) != buckets.front().key ||
      statistics::get_bucket(max, histogram_shift) != buckets.back().key) {
    return false;
  }
  const auto n = static_cast<std::uint64_t>(regular_count);
  const BigInteger total = to_big_integer(ExactSum(sum));
  const BigInteger total_squares = to_big_integer(ExactSum(sum_of_squares));
  const BigInteger max_magnitude = to_sum_units(std::max(-min, max));
  return to_sum_units(min) * n <= total && total <= to_sum_units(max) * n &&
         total * total <= total_squares * n && total_squares <= max_magnitude * max_magnitude * n;
}

// The sorted sample of an accumulator, in which a trial that has only a Rank is infinite.
class Accumulator::OrderStatistics {
 public:
  static bool is_defined(const Accumulator& sample, const Ranking& ranking) {
    return sample.special_counts_[kIndeterminate] == 0 || ranking.diverged_rank != Rank::kNone;
  }

  OrderStatistics(const Accumulator& sample, const Ranking& ranking)
      : sample_(sample), histogram_(sample.histogram_) {
    histogram_.flush_pending_keys();
    negative_count_ = histogram_.count_negatives();
    const auto& counts = sample.special_counts_;
    lowest_count_ = counts[kMinusInfinity] +
                    (ranking.diverged_rank == Rank::kLowest ? counts[kIndeterminate] : 0) +
                    (ranking.censored_rank == Rank::kLowest ? counts[statistics::kMissing] : 0);
  }

  const Histogram& get_histogram() const { return histogram_; }

  // `rank` counts from 0.
  double estimate_value(std::uint64_t rank) const {
    if (rank < lowest_count_) return -kInfinity;
    rank -= lowest_count_;
    if (rank >= negative_count_) {
      if (rank < negative_count_ + sample_.special_counts_[kZero]) return 0.0;
      rank -= sample_.special_counts_[kZero];
    }
    if (rank >= sample_.regular_count_) return kInfinity;
    if (rank == 0) return sample_.min_;
    if (rank == sample_.regular_count_ - 1) return sample_.max_;
    return std::clamp(histogram_.estimate_value_at_rank(rank), sample_.min_, sample_.max_);
  }

 private:
  const Accumulator& sample_;
  Histogram histogram_;
  std::uint64_t negative_count_ = 0;
  std::uint64_t lowest_count_ = 0;
};

Summary Accumulator::compute_summary(const Ranking& ranking) const {
  Summary summary = compute_moments(ranking);
  if (summary.trial_count > 0 && OrderStatistics::is_defined(*this, ranking))
    set_quantiles(ranking, summary);
  return summary;
}

Interval Accumulator::compute_median_interval(const Ranking& ranking) const {
  const Summary summary = compute_moments(ranking);
  const std::uint64_t count = summary.trial_count + summary.censored_count;
  const std::uint64_t rank = find_median_interval_rank(count);
  if (rank == 0 || !OrderStatistics::is_defined(*this, ranking)) return {};
  const OrderStatistics sorted(*this, ranking);
  Interval interval = {sorted.estimate_value(rank - 1), sorted.estimate_value(count - rank)};
  if (interval.low == kInfinity) interval.low = ranking.censoring_time;
  if (std::isnan(interval.low) || interval.high == -kInfinity) return {};
  if (sorted.get_histogram().get_shift() == 0) return interval;
  // The ends come from merged buckets, so they are moved outward by the bound of their error.
  const double error = sorted.get_histogram().get_max_relative_error();
  return {interval.low - error * std::abs(interval.low),
          interval.high + error * std::abs(interval.high)};
}

Summary Accumulator::compute_moments(const Ranking& ranking) const {
  Summary summary = compute_finite_moments();
  summary.missing_count =
      special_counts_[statistics::kMissing] + special_counts_[statistics::kUndefined];
  summary.censored_count =
      ranking.censored_rank == Rank::kNone ? 0 : special_counts_[statistics::kMissing];
  summary.diverged_count = special_counts_[kMinusInfinity] + special_counts_[kPlusInfinity] +
                           special_counts_[kIndeterminate];
  if (summary.censored_count == 0) summary.survivor_mean = summary.mean;
  if (summary.diverged_count == 0 && !std::isnan(ranking.censoring_time)) {
    const auto censored_count = static_cast<double>(summary.censored_count);
    summary.restricted_mean =
        summary.trial_count == 0 && summary.censored_count > 0
            ? ranking.censoring_time
            : std::lerp(
                  summary.mean, ranking.censoring_time,
                  censored_count / (censored_count + static_cast<double>(summary.trial_count)));
  }
  summary.trial_count += summary.diverged_count;
  if (summary.diverged_count + summary.censored_count == 0) return summary;

  summary.mean = summary.sd = summary.sem = kNoValue;
  if (summary.censored_count > 0 || ranking.diverged_rank != Rank::kNone) return summary;
  if (summary.diverged_count == special_counts_[kPlusInfinity]) summary.mean = kInfinity;
  if (summary.diverged_count == special_counts_[kMinusInfinity]) summary.mean = -kInfinity;
  if (summary.trial_count > 1) summary.sd = summary.sem = kInfinity;
  return summary;
}

Summary Accumulator::compute_finite_moments() const {
  Summary summary = {.trial_count = regular_count_ + special_counts_[kZero]};
  if (summary.trial_count == 0) return summary;
  const auto n = static_cast<long double>(summary.trial_count);
  // The limbs below `base` are 0, and omitting them keeps the products small.
  const int base =
      std::min(sum_.get_first_limb_index(), sum_of_squares_.get_first_limb_index() / 2);
  const int exponent = kUnitExponent + 64 * base;
  const BigInteger sum = to_big_integer(sum_, base);
  summary.mean = static_cast<double>(to_scaled_float(sum, exponent) / n);
  if (summary.trial_count == 1) return summary;
  const BigInteger scaled_variance =
      to_big_integer(sum_of_squares_, 2 * base) * summary.trial_count - sum * sum;
  const long double variance = to_scaled_float(scaled_variance, 2 * exponent) / (n * (n - 1));
  summary.sd = static_cast<double>(std::sqrt(variance));
  summary.sem = static_cast<double>(std::sqrt(variance / n));
  return summary;
}

void Accumulator::set_quantiles(const Ranking& ranking, Summary& summary) const {
  const OrderStatistics sorted(*this, ranking);
  const auto compute_percentile = [&](std::uint64_t percent) {
    const std::uint64_t hundredths = (summary.trial_count + summary.censored_count - 1) * percent;
    const double below = sorted.estimate_value(hundredths / 100);
    if (hundredths % 100 == 0) return below;
    const double above = sorted.estimate_value(hundredths / 100 + 1);
    if (below == -kInfinity) return above == kInfinity ? kNoValue : below;
    if (above == kInfinity || above == below) return above;
    return std::lerp(below, above, static_cast<double>(hundredths % 100) / 100);
  };
  summary.q05 = compute_percentile(5);
  summary.median = compute_percentile(50);
  summary.q95 = compute_percentile(95);
  if (ranking.diverged_rank != Rank::kNone || ranking.censored_rank != Rank::kNone) {
    for (double* quantile : {&summary.q05, &summary.median, &summary.q95}) {
      if (std::isinf(*quantile)) *quantile = kNoValue;
    }
  }
  summary.quantile_error = sorted.get_histogram().get_max_relative_error();
}

Interval compute_confidence_interval(const Summary& summary) {
  if (summary.trial_count < 2 || !std::isfinite(summary.sem)) return {};
  // Caches the t quantile, which is slow to compute. Consecutive calls nearly always have the same
  // trial count.
  thread_local std::uint64_t cached_trial_count = 0;
  thread_local double t = 0;
  if (cached_trial_count != summary.trial_count) {
    t = quantile(boost::math::students_t(static_cast<double>(summary.trial_count - 1)), 0.975);
    cached_trial_count = summary.trial_count;
  }
  const double half_width = t * summary.sem;
  return {summary.mean - half_width, summary.mean + half_width};
}

}  // namespace learnsim
