// The network model's configuration keys.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "host/config/key.h"

namespace learnsim {

inline constexpr std::int64_t kMaxNetworkSteps = 1'000'000'000;
inline constexpr int kMaxTaskCount = 10'000;
// Evaluation's time and columns grow with the square of the task count.
inline constexpr int kMaxEvaluatedTaskCount = 100;

enum class Scenario { kNone, kTask, kDomain, kClass };

// The names of the enumerators of Scenario, network::DroppedValue and
// network::PenaltySettings::Kind, in order. "ewc" is elastic weight consolidation, and "si" is
// synaptic intelligence.
inline constexpr std::array<std::string_view, 4> kScenarioNames = {"none", "task", "domain",
                                                                   "class"};
inline constexpr std::array<std::string_view, 3> kDroppedValueNames = {"decay", "hold", "observe"};
inline constexpr std::array<std::string_view, 3> kPenaltyNames = {"none", "ewc", "si"};

// The names of the enumerators of network::InitializationSettings::Scheme and
// network::RateSchedule::Kind, in order.
inline constexpr std::array<std::string_view, 3> kInitializationNames = {"uniform", "he", "xavier"};
inline constexpr std::array<std::string_view, 5> kRateScheduleNames = {
    "constant", "linear", "cosine", "exponential", "inverse-time"};

Schema make_network_schema();

}  // namespace learnsim
