// The steps at which a run records its metrics, as requested by the key `record_every`,
// `record_log` or `record_steps`.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "host/config/settings.h"

namespace learnsim {

inline constexpr std::int64_t kMaxRecordCount = 100'000;

// About 100 evenly spaced steps, from 0 to `step_count`.
std::vector<std::int64_t> make_default_record_steps(std::int64_t step_count);

// Returns sorted, unique steps that end with `step_count`, the last step of the run. Returns
// nullopt if none of the three keys is specified; the model then chooses the steps.
std::optional<std::vector<std::int64_t>> get_requested_record_steps(const Settings& settings,
                                                                    std::int64_t step_count);

}  // namespace learnsim
