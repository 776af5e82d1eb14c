#include "host/config/settings.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/inputs.h"
#include "host/config/key_validation.h"
#include "host/config/multiple.h"

namespace learnsim {
namespace {

// A key that phases cannot override has phase 0 in its address, regardless of `phase`.
KeyAddress get_key_address(const VariantKeys& keys, std::size_t phase, std::string_view name) {
  const auto key = keys.inputs->find_key(name);
  if (!key) throw std::logic_error(fmt::format("the model reads the undeclared key {}", name));
  return {is_phase_key(keys.inputs->keys[*key]) ? phase : 0, *key};
}

// The address of the effective value: the phase's if the phase sets the key, otherwise the
// variant's.
KeyAddress get_effective_address(const VariantKeys& keys, std::size_t phase,
                                 std::string_view name) {
  const KeyAddress phase_address = get_key_address(keys, phase, name);
  return keys.find_assignment(phase_address) ? phase_address : KeyAddress{0, phase_address.key};
}

const Assignment* find_effective_assignment(const VariantKeys& keys, std::size_t phase,
                                            std::string_view name) {
  return keys.find_assignment(get_effective_address(keys, phase, name));
}

template <typename T>
const T& get_typed_setting(const Value& value, std::string_view key) {
  const T* typed = std::get_if<T>(&value);
  if (!typed) throw std::logic_error(fmt::format("the model reads {} as the wrong type", key));
  return *typed;
}

}  // namespace

Settings::Settings(std::shared_ptr<VariantKeys> keys, std::size_t phase)
    : keys_(std::move(keys)), phase_(phase) {}

const Value& Settings::read_key(std::string_view key) const {
  const KeyAddress address = get_key_address(*keys_, phase_, key);
  const Assignment* assignment = find_effective_assignment(*keys_, phase_, key);
  if (!assignment) {
    throw_key_error(key, "has no default; set it to " +
                             describe_allowed_values(keys_->inputs->keys[address.key]));
  }
  mark_used(key);
  keys_->read_values[address] = &assignment->value;
  return assignment->value;
}

bool Settings::get_bool(std::string_view key) const {
  return get_typed_setting<bool>(read_key(key), key);
}

std::int64_t Settings::get_integer(std::string_view key) const {
  return get_typed_setting<std::int64_t>(read_key(key), key);
}

double Settings::get_number(std::string_view key) const {
  return get_typed_setting<double>(read_key(key), key);
}

std::string Settings::get_string(std::string_view key) const {
  return get_typed_setting<std::string>(read_key(key), key);
}

std::vector<std::int64_t> Settings::get_integer_list(std::string_view key) const {
  std::vector<std::int64_t> items;
  for (const Value& item : get_typed_setting<List>(read_key(key), key))
    items.push_back(get_typed_setting<std::int64_t>(item, key));
  return items;
}

DoubleArray Settings::get_double_array(std::string_view key) const {
  return get_typed_setting<DoubleArray>(read_key(key), key);
}

std::vector<std::string> Settings::get_string_list(std::string_view key) const {
  std::vector<std::string> items;
  for (const Value& item : get_typed_setting<List>(read_key(key), key))
    items.push_back(get_typed_setting<std::string>(item, key));
  return items;
}

bool Settings::is_list(std::string_view key) const {
  return has_value(key) && std::holds_alternative<DoubleArray>(read_key(key));
}

std::optional<double> Settings::get_symbol_factor(std::string_view key,
                                                  std::string_view symbol) const {
  const auto* text = has_value(key) ? std::get_if<std::string>(&read_key(key)) : nullptr;
  const auto multiple = text ? parse_symbolic_multiple(*text) : std::nullopt;
  return multiple && multiple->symbol == symbol ? std::optional(multiple->factor) : std::nullopt;
}

double Settings::validate_resolved_number(std::string_view key, double resolved_number) const {
  const Key& declared = keys_->inputs->keys[get_key_address(*keys_, phase_, key).key];
  if (!try_coerce_value(declared, resolved_number)) {
    throw_key_error(
        key, fmt::format("{} evaluates to {:g} here, but it must be {}", to_text(read_key(key)),
                         resolved_number, describe_allowed_values(declared)));
  }
  return resolved_number;
}

bool Settings::is_specified(std::string_view key) const {
  return get_layer(key) != ValueLayer::kDefault;
}

bool Settings::has_value(std::string_view key) const {
  return find_effective_assignment(*keys_, phase_, key) != nullptr;
}

ValueLayer Settings::get_layer(std::string_view key) const {
  const Assignment* assignment = find_effective_assignment(*keys_, phase_, key);
  return assignment ? assignment->layer : ValueLayer::kDefault;
}

void Settings::mark_used(std::string_view key) const {
  keys_->inputs->used_addresses.insert(get_effective_address(*keys_, phase_, key));
}

std::vector<Settings> Settings::get_phases() const {
  std::vector<Settings> phase_settings;
  phase_settings.reserve(keys_->inputs->phase_count);
  for (std::size_t phase = 1; phase <= keys_->inputs->phase_count; ++phase) {
    phase_settings.emplace_back(keys_, phase);
  }
  return phase_settings;
}

const std::shared_ptr<ModelSource>& Settings::get_source() const { return keys_->inputs->source; }

void Settings::set_resolved_value(std::string_view key, Value value) const {
  keys_->resolved_values[get_key_address(*keys_, phase_, key)] = std::move(value);
}

Table Settings::get_resolved_values() const {
  Table table;
  const std::vector<Key>& declared = keys_->inputs->keys;
  for (KeyAddress address{phase_, 0}; address.key < declared.size(); ++address.key) {
    const std::string_view name = declared[address.key].name;
    if (keys_->resolved_values.contains(address)) {
      table.emplace_back(name, keys_->resolved_values.at(address));
    } else if (keys_->read_values.contains(address)) {
      table.emplace_back(name, *keys_->read_values.at(address));
    }
  }
  if (phase_ == 0 && keys_->inputs->phase_count > 0) {
    List tables;
    for (const Settings& phase : get_phases()) tables.emplace_back(phase.get_resolved_values());
    table.emplace_back("phase", std::move(tables));
  }
  return table;
}

void Settings::throw_key_error(std::string_view key, std::string_view message) const {
  const Assignment* assignment = find_effective_assignment(*keys_, phase_, key);
  std::string location = assignment ? assignment->location : keys_->inputs->document.source;
  const bool has_name = !keys_->name.empty();
  if (has_name) location += ": variant " + quote_excerpt(keys_->name);
  if (phase_ > 0) location += fmt::format("{} phase {}", has_name ? "," : ":", phase_);
  throw_input_error(location, key, message);
}

}  // namespace learnsim
