// The experiments in data/presets, embedded at build time.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace learnsim {

struct Preset {
  std::string_view name;
  std::string text;
  // Empty for TOML. Otherwise `text` is a model's source, and a file of it has this suffix.
  std::string_view source_suffix = {};
};

std::span<const Preset> get_presets();  // sorted by name

// `name` is case-insensitive. Both functions return null if there is no such preset, and the second
// also if it is TOML.
const Preset* find_preset(std::string_view name);
const Preset* find_source_preset(std::string_view name);

// If `name` is unknown, throws an InputError that suggests the closest name.
const Preset& get_preset(std::string_view name);

// Executes no code.
std::string get_preset_title(const Preset& preset);

}  // namespace learnsim
