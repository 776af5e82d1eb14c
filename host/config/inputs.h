// The layers of validated values that Settings reads, and the record of which keys were read. A
// layer holds the values from one source, such as the defaults, the file or the overrides (see
// ValueLayer).
#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"
#include "host/config/document.h"
#include "host/config/experiment.h"
#include "host/config/key.h"
#include "host/config/settings.h"

namespace learnsim {

inline constexpr std::size_t kMaxVariants = 10'000;

inline bool is_phase_key(const Key& key) {
  return key.scope == KeyScope::kPhase || key.scope == KeyScope::kPhaseOnly;
}

// Identifies a key, such as `rate` or `phase.2.rate`.
struct KeyAddress {
  std::size_t phase;  // counts from 1; 0 if the key is not within a phase
  std::size_t key;    // index into ExperimentInputs::keys

  auto operator<=>(const KeyAddress&) const = default;
};

struct Assignment {
  Value value;
  ValueLayer layer;
  std::string location;  // such as "a.toml:7" or "--set"
};

using Assignments = std::map<KeyAddress, Assignment>;

struct SweepPoint {
  Assignments assignments;
  std::vector<Value> values;  // as shown in variant names, one for each key
};

// One entry of [sweep]: a key, or several keys that vary together.
struct SweepAxis {
  std::vector<KeyAddress> addresses;
  std::vector<SweepPoint> points;  // empty if only some [[variant]] sections sweep these keys
  // The points of the sections that have their own, by index into ExperimentInputs::variants.
  std::map<std::size_t, std::vector<SweepPoint>> variant_points = {};

  const std::vector<SweepPoint>& get_points(std::size_t variant) const {
    const auto match = variant_points.find(variant);
    return match == variant_points.end() ? points : match->second;
  }
  std::vector<const SweepPoint*> list_all_points() const {
    std::vector<const SweepPoint*> all_points;
    all_points.reserve(points.size());
    for (const SweepPoint& point : points) all_points.push_back(&point);
    for (const auto& [variant, own_points] : variant_points) {
      for (const SweepPoint& point : own_points) all_points.push_back(&point);
    }
    return all_points;
  }
};

struct VariantDefinition {
  std::string name;  // empty for the implicit variant of a file with no [[variant]]
  std::string location;
  Assignments assignments;
};

// An experiment as written, before it is expanded into the Cartesian product of its variants and
// its sweep.
struct ExperimentInputs {
  Document document;
  std::vector<Override> raw_overrides;
  bool has_replaced_section = false;  // an override replaced the phases, variants or sweep

  std::shared_ptr<ModelSource> source;  // null for a built-in model
  std::vector<Key> keys;                // the common keys, then the model's, then the source's
  std::size_t phase_count = 0;
  Assignments defaults;
  Assignments file;
  std::vector<VariantDefinition> variants;
  std::vector<SweepAxis> sweep;
  Assignments overrides;
  Assignments replica_overrides;  // the values in which a replica differs from its original

  std::size_t swept_value_count = 0;  // in all lists of the sweep

  std::set<KeyAddress> used_addresses;  // the addresses that supplied a value to any variant

  std::optional<std::size_t> find_key(std::string_view name) const;
  std::string format_key_name(KeyAddress address) const;
};

// The state behind a Settings object: one variant's layers, and the values that were read from
// them.
struct VariantKeys {
  std::shared_ptr<ExperimentInputs> inputs;
  std::string name;                        // for error messages; empty if this is the only variant
  std::vector<const Assignments*> layers;  // point into `inputs`, in descending precedence

  std::map<KeyAddress, const Value*> read_values;
  std::map<KeyAddress, Value> resolved_values;

  const Assignment* find_assignment(KeyAddress address) const;
};

}  // namespace learnsim
