// How a column's summary treats trials that have no numeric value.
#pragma once

#include <limits>

namespace learnsim {

// The position in the sorted sample of the trials that have no numeric value.
enum class Rank { kNone, kLowest, kHighest };

// The default suits an unbounded metric, whose diverged trials are infinite.
struct Ranking {
  Rank diverged_rank = Rank::kNone;  // set for a bounded metric, whose diverged trials are NaN
  Rank censored_rank = Rank::kNone;  // set if a missing value means that an event never occurred
  // For a time to an event: the number of steps observed. Otherwise NaN.
  double censoring_time = std::numeric_limits<double>::quiet_NaN();
};

}  // namespace learnsim
