// The summary that is printed to the terminal at the end of a run.
#pragma once

#include <string>

#include "host/results/results.h"

namespace learnsim {

// Returns one line per variant with its last recorded value and its verdict (whether it agrees with
// the theory), then the main per-trial measures, then the reason for each verdict other than
// `agrees`. If there are many variants, only a selection is shown, best first. The text ends with a
// newline.
std::string format_summary_table(const Results& results);

}  // namespace learnsim
