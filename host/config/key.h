// The declaration of a configuration key, from which TOML validation, --set and the key reference
// are derived.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"

namespace learnsim {

inline constexpr std::size_t kMaxArraySize = 10'000'000;  // the maximum number of items in one list

enum class KeyType {
  kBool,
  kInteger,
  kNumber,               // also accepts one of `symbols`, or a multiple such as "20*tau"
  kEnum,                 // one of `symbols`, case-insensitive
  kString,               // kept as written
  kStringOrInteger,      // like kString; an integer is converted to its decimal text
  kIntegerList,          // a single integer is treated as a list of one
  kDoubleArray,          // finite numbers; a single number is treated as a list of one
  kNumberOrDoubleArray,  // like kNumber, or else a list of finite numbers
  kStringList,           // a single string is treated as a list of one
  kNestedList,           // numbers or Booleans in lists of any depth, kept as written
};

enum class KeyScope {
  kExperiment,  // one value for all variants
  kVariant,
  kPhase,      // a variant's key that a [[phase]] may override
  kPhaseOnly,  // exists only within a [[phase]]
};

struct Key {
  std::string_view name;
  KeyType type;
  KeyScope scope = KeyScope::kVariant;
  Value default_value = {};  // empty if the model derives the default, as `help` then describes
  double min = 0;            // limits of a number, or of each item of a list
  double max = std::numeric_limits<double>::infinity();
  bool exclude_min = false;
  std::vector<std::string_view> symbols = {};
  std::string_view help;
  std::string_view fraction_hint = {};  // for the error if an integer key gets a fraction
};

class ModelSource;
struct SourceOptions;

// The keys of one model. The keys that every model shares are in get_common_keys().
struct Schema {
  std::string_view model;
  std::vector<Key> keys;
  // Set if the user's source file defines the model. `keys` then includes kSourceKey, and a file
  // whose name ends with `source_suffix` is also an experiment.
  std::string_view source_suffix = {};
  std::shared_ptr<ModelSource> (*load_source)(const std::string& path,
                                              const SourceOptions& options) = nullptr;
};

const std::vector<Key>& get_common_keys();

}  // namespace learnsim
