// Expands an experiment into the Cartesian product of its variants and its sweep.
#pragma once

#include "host/config/experiment.h"
#include "host/config/inputs.h"

namespace learnsim {

// Throws InputError if the result is invalid, for example if it has too many variants.
Experiment expand_experiment(ExperimentInputs unexpanded);

}  // namespace learnsim
