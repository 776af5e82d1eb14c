// Tests an ensemble's mean curve against the exact theory. A point is "judged" if it has enough
// trials for a z-test of its mean.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/statistics/summary.h"

namespace learnsim {

// The ensemble's summary and the theoretical values, for one metric at one step.
struct CurvePoint {
  std::int64_t step = 0;
  std::string metric;
  Summary summary;
  double theory = kNoValue;     // the exact mean
  double theory_sd = kNoValue;  // the exact standard deviation
  double z = kNoValue;          // the z-score of the mean; set by compute_verdict()
  bool is_judged = false;       // set by compute_verdict()
};

enum class VerdictOutcome { kAgrees, kDisagrees, kInconclusive, kNoTheory };

// "agrees", "disagrees", "inconclusive" or "no theory".
std::string_view to_text(VerdictOutcome outcome);

struct Verdict {
  VerdictOutcome outcome = VerdictOutcome::kNoTheory;
  std::string reason;  // one sentence, which says which steps were judged
  std::vector<std::int64_t> judged_steps;
  std::vector<std::int64_t> unjudged_steps;
  double max_z = kNoValue;          // the largest |z| among the judged steps
  double z_limit = kNoValue;        // a judged step disagrees if |z| exceeds this
  double trials_needed = kNoValue;  // approximate trial count to judge every step
};

// The metric must be non-negative, and the points must be in ascending order of step. Points
// without a theoretical value are skipped. docs/theory.md states the rule.
Verdict compute_verdict(std::span<CurvePoint> curve);

// For each point of a curve that compute_verdict() has processed, returns whether the Student's t
// interval of its mean, or of a paired difference, has its nominal coverage. It does not if rare
// trials dominate the mean and the ensemble is too small to contain them. docs/theory.md states the
// rule.
std::vector<bool> find_reliable_intervals(std::span<const CurvePoint> curve);

}  // namespace learnsim
