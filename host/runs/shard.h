// A shard is one of the equal parts into which a cluster scheduler's array job splits an ensemble's
// trials.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "host/execution/trial_set.h"

namespace learnsim {

inline constexpr std::uint64_t kMaxShardCount = 1'000'000;

// The default is the whole ensemble.
struct Shard {
  std::uint64_t number = 1;  // 1-based
  std::uint64_t count = 1;

  bool is_full_ensemble() const { return count == 1; }
  bool is_valid() const { return number >= 1 && number <= count && count <= kMaxShardCount; }
  TrialRange get_trial_range(std::uint64_t trial_count) const {
    return TrialRange{0, trial_count}.get_part(number - 1, count);
  }
  std::string to_string() const;  // returns text such as "2/3"
  bool operator==(const Shard&) const = default;
};

// Parses text such as "2/3". Throws InputError.
Shard parse_shard(std::string_view text);

}  // namespace learnsim
