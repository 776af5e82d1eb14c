// The reported value of a metric or a measure with its 95% confidence interval, and their text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/results.h"

namespace learnsim {

// The measures that the key `threshold` adds: the time, which may be censored; the lesser of that
// and the last step; and 1 or 0 for whether the trial reached the threshold.
inline constexpr std::string_view kStepsToThreshold = "steps_to_threshold";
inline constexpr std::string_view kRestrictedStepsToThreshold = "restricted_steps_to_threshold";
inline constexpr std::string_view kReachedThreshold = "reached_threshold";
inline constexpr std::array kThresholdMeasures = {kStepsToThreshold, kRestrictedStepsToThreshold,
                                                  kReachedThreshold};
// The measure that the key `select` adds. It comes from other trials than the variant's own.
inline constexpr std::string_view kSelectionScore = "selection_score";

// The interval of the mean at each point of the variant's curve. It is empty where there are too
// few trials for the tails.
std::vector<Interval> compute_curve_intervals(const VariantResults& variant);
// The interval of the mean of one of the variant's measures.
Interval compute_measure_interval(const VariantResults& variant, const Measure& measure);

// Whether the records around the variant's median of kStepsToThreshold are too far apart to locate
// it.
bool has_coarse_records(const VariantResults& variant);
// If so, widens that median's interval to the records that enclose it.
void widen_coarse_median_interval(VariantResults& variant);

// Whether Student's t suits the paired `difference` of the measure `name`.
bool has_paired_interval(const VariantResults& baseline, const VariantResults& variant,
                         std::string_view name, const Summary& difference);

enum class Statistic { kMean, kMedian };

struct Estimate {
  double value = kNoValue;
  Interval interval = {};
  Summary summary = {};         // of the sample
  bool is_lower_bound = false;  // the median is censored, and `value` is the last step
};

// Returns the median if `name` is kStepsToThreshold, or a measure that is censored in any of
// `variants`.
Statistic choose_statistic(std::span<const VariantResults* const> variants, std::string_view name);

// `name` is a measure, or a metric at `step`, by default at its last record. A metric always gives
// its mean. Returns nullopt if the variant has no such value.
std::optional<Estimate> find_estimate(const VariantResults& variant, std::string_view name,
                                      Statistic statistic = Statistic::kMean,
                                      std::optional<std::int64_t> step = std::nullopt);

// Returns text such as "0.372 [0.358, 0.386]" or "3.72 [3.58, 3.86] × 1e-5". The last digit is the
// second significant digit of the interval's half-width. A mean with no interval is followed by its
// standard error, as in "0.372 (sem 0.012)". A censored median is "> 1000", or "?" if exactly half
// of the trials are censored.
std::string format_estimate(const Estimate& estimate);

// Returns text such as "loss falls to 0.5", or "the threshold is reached" if `variants` differ.
std::string describe_threshold(std::span<const VariantResults* const> variants);

// Throws InputError unless some variant has a metric or a measure `name`.
void require_quantity(const Results& results, std::string_view name);

// Returns an error message that says that no `noun` is called `name`, and suggests one of `names`.
std::string describe_unknown_name(std::string_view noun, std::string_view name,
                                  std::vector<std::string_view> names);

}  // namespace learnsim
