// Writes an experiment as a TOML file that repeats it.
#pragma once

#include <string>
#include <string_view>

namespace learnsim {

struct Experiment;

// The file that holds the source of a user's model, beside the TOML file.
inline constexpr const char* kSourceFile = "model_source.py";

// Returns the experiment's document, followed by its overrides in an [override] section. Returns an
// empty string if the text would exceed kMaxExperimentMegabytes. `version` is learnsim's.
std::string format_experiment_toml(const Experiment& experiment, std::string_view version);

}  // namespace learnsim
