// Extrapolates mean curves in 1/size, and tests the limit against a theory that holds only as the
// size grows without bound. docs/theory.md states the rule.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/statistics/verdict.h"

namespace learnsim {

struct SizedCurve {
  double size;
  double steps_per_time;              // `size` if the time is alpha = step / size, and else 1
  std::span<const CurvePoint> curve;  // in ascending order of step
};

// The limit of one metric at one time.
struct LimitPoint {
  double time = 0;
  std::vector<const CurvePoint*> sources;  // one for each size
  double mean = kNoValue;
  double sem = kNoValue;               // an upper bound, for any correlation between the sizes
  double truncation_error = kNoValue;  // the allowance for the terms that the fit omits
  double theory = kNoValue;
  double z = kNoValue;
  bool is_judged = false;

  const std::string& get_metric() const { return sources.front()->metric; }
};

struct LimitCurve {
  std::vector<LimitPoint> points;  // at the times that every size recorded, in ascending order
  Verdict verdict;                 // without lists of steps
};

// How the verdict's reason names the size and the time.
struct LimitNames {
  std::string_view size;
  std::string_view time;
};

// Returns the weight of each size's mean in the value at `inverse_size` of the least-squares
// polynomial in 1/size. `degree` must be below the number of `sizes`, which must be distinct.
std::vector<double> compute_fit_weights(std::span<const double> sizes, std::size_t degree,
                                        double inverse_size = 0);

inline std::size_t choose_fit_degree(std::size_t size_count) { return size_count > 2 ? 2 : 1; }

// `curves` has at least two distinct sizes, in ascending order. The result points into them.
LimitCurve extrapolate_curves(std::span<const SizedCurve> curves, bool is_single_precision,
                              const LimitNames& names);

}  // namespace learnsim
