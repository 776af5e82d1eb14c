// The validated keys of one variant, or of one of its phases, as a model reads them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"

namespace learnsim {

// The source of a value, in ascending precedence.
enum class ValueLayer { kDefault, kFile, kVariant, kSweep, kOverride };

class ModelSource;
struct VariantKeys;

// A lightweight handle. Copies share the record of which keys were read, which is not thread-safe.
// Accessing a key that is not in the schema, or reading one as the wrong type, throws
// std::logic_error.
class Settings {
 public:
  // `phase` counts from 1. With 0, the object reads the variant's keys rather than a phase's.
  explicit Settings(std::shared_ptr<VariantKeys> keys, std::size_t phase = 0);

  // Each getter marks `key` as used, and throws InputError if there is neither a value nor a
  // default.
  bool get_bool(std::string_view key) const;
  std::int64_t get_integer(std::string_view key) const;
  double get_number(std::string_view key) const;
  std::string get_string(std::string_view key) const;  // a string, or an enum value in lower case
  std::vector<std::int64_t> get_integer_list(std::string_view key) const;
  DoubleArray get_double_array(std::string_view key) const;
  std::vector<std::string> get_string_list(std::string_view key) const;
  const Value& get_value(std::string_view key) const { return read_key(key); }  // of any type
  // For a key that accepts a number or a list. Returns false if the key has no value.
  bool is_list(std::string_view key) const;
  // For a key that accepts a number or a symbol. If `symbol` is "tau", returns 1 for "tau", 20 for
  // "20*tau", and otherwise nullopt.
  std::optional<double> get_symbol_factor(std::string_view key, std::string_view symbol) const;
  // Returns `resolved_number`, which is the result of evaluating the key's symbolic value. Throws
  // InputError if it is outside the key's limits.
  double validate_resolved_number(std::string_view key, double resolved_number) const;

  // These three do not mark the key as used.
  bool is_specified(std::string_view key) const;  // by the user or the preset
  bool has_value(std::string_view key) const;     // specified, or has a default
  ValueLayer get_layer(std::string_view key) const;

  // Marks a key as used although another key superseded it. It is omitted from
  // get_resolved_values().
  void mark_used(std::string_view key) const;

  // Returns one Settings for each [[phase]]. A key that a phase does not set has the variant's
  // value.
  std::vector<Settings> get_phases() const;

  // Null for a built-in model.
  const std::shared_ptr<ModelSource>& get_source() const;

  // Records the value of a symbol or of a derived default, for get_resolved_values(). The other
  // getters are not affected.
  void set_resolved_value(std::string_view key, Value value) const;
  // Returns every key that was read or resolved, in schema order. If there are phases, a variant's
  // table ends with the entry "phase", a List with one Table per phase.
  Table get_resolved_values() const;

  // Throws an InputError such as `a.toml:7: variant "slow", phase 2: KEY: MESSAGE`.
  [[noreturn]] void throw_key_error(std::string_view key, std::string_view message) const;

 private:
  const Value& read_key(std::string_view key) const;

  std::shared_ptr<VariantKeys> keys_;
  std::size_t phase_;
};

}  // namespace learnsim
