// The device self-test, which covers every registered learning rule, gate (dropout rule),
// activation, loss and optimizer.
#pragma once

#include <string>
#include <vector>

#include "host/study/study.h"

namespace learnsim {

// Builds a study from `toml`, in which `dataset = "synthetic"` refers to random images with MNIST's
// size and fraction of nonzero pixels.
Study make_synthetic_study(const std::string& toml);

// Compares every kernel of `device` with a CPU reference, and a simulated ensemble with the exact
// theory. Throws MachineError at the first mismatch. Returns a line for each model that was
// skipped.
std::vector<std::string> run_selftest(const Device& device);

}  // namespace learnsim
