// Derives per-trial columns from the records of any model: the steps to a threshold, and the score
// by which a best value is selected. They are tallied like the model's own columns, so they do not
// depend on how the trials are split.
#pragma once

#include <memory>
#include <string_view>

#include "host/config/experiment.h"
#include "host/execution/simulator.h"
#include "host/results/results.h"

namespace learnsim {

// Call it before check_all_keys_used(). The keys are read later, when the model's columns are
// known.
void mark_threshold_keys_used(const Settings& settings);

// Returns null if `variant` has no threshold and is not a replica. With a threshold, the columns
// are those of `model` and then the measures kThresholdMeasures. A replica has only the column of
// the quantity `select_by`, and draws other random numbers than any ensemble. `model` must outlive
// the result. `main_metric` is the default of both keys that name a metric. Throws InputError.
std::unique_ptr<Simulator> make_analyzed_simulator(const Simulator& model, const Variant& variant,
                                                   std::string_view main_metric);

// `score` is the one column of the simulator of `replica`.
SelectionCriterion describe_replica(const Experiment& experiment, const Variant& replica,
                                    const Column& score);

}  // namespace learnsim
