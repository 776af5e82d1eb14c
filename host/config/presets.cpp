#include "host/config/presets.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "host/base/embedded.h"
#include "host/base/error_format.h"
#include "host/config/document.h"

namespace learnsim {

// cmake/Embed.cmake defines these.
std::span<const EmbeddedFile> get_toml_preset_files();
std::span<const EmbeddedFile> get_python_preset_files();
std::span<const EmbeddedFile> get_shared_preset_files();

namespace {

// Replaces each import from data/presets/shared with that module's text, so that a printed preset
// is self-contained.
std::string inline_shared_modules(std::string text) {
  for (const EmbeddedFile& module : get_shared_preset_files()) {
    const std::string statement = fmt::format("from shared.{} import *\n", module.name);
    if (const std::size_t offset = text.find(statement); offset != std::string::npos)
      text.replace(offset, statement.size(), fmt::format("{}\n", module.text));
  }
  return text;
}

std::vector<Preset> collect_presets() {
  std::vector<Preset> presets;
  for (const EmbeddedFile& file : get_toml_preset_files())
    presets.push_back({file.name, std::string(file.text)});
  for (const EmbeddedFile& file : get_python_preset_files())
    presets.push_back({file.name, inline_shared_modules(std::string(file.text)), ".py"});
  std::ranges::sort(presets, {}, &Preset::name);
  return presets;
}

}  // namespace

std::span<const Preset> get_presets() {
  static const std::vector<Preset> presets = collect_presets();
  return presets;
}

const Preset* find_preset(std::string_view name) {
  const std::span<const Preset> presets = get_presets();
  const auto match = std::ranges::find(presets, to_lower_case(name), &Preset::name);
  return match == presets.end() ? nullptr : &*match;
}

const Preset* find_source_preset(std::string_view name) {
  const Preset* preset = find_preset(name);
  return preset && !preset->source_suffix.empty() ? preset : nullptr;
}

std::string get_preset_title(const Preset& preset) {
  if (preset.source_suffix.empty()) {
    const Document document = read_toml(preset.text, preset.name);
    const Value* title = find_value(document.root, "title");
    return title ? to_text(*title) : "";
  }
  constexpr std::string_view kTitlePrefix = R"("title": ")";
  const std::size_t offset = preset.text.find(kTitlePrefix);
  if (offset == std::string::npos) return "";
  const std::size_t start = offset + kTitlePrefix.size();
  return preset.text.substr(start, preset.text.find('"', start) - start);
}

}  // namespace learnsim
