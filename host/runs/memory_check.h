// Memory use grows as trials finish and peaks when the results are written, so a run that cannot
// fit is rejected before it starts.
#pragma once

#include "host/study/study.h"

namespace learnsim {

// Returns the size in bytes of the per-trial data that the `save_trials` key keeps for `trials`,
// summed over all variants.
double count_saved_bytes(const Study& study, TrialRange trials);

// Throws InputError if running `trials` on `thread_count` threads and writing the results would
// exceed the available memory.
void check_memory(const Study& study, TrialRange trials, int thread_count);

}  // namespace learnsim
