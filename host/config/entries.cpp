// Lists, normalizes and merges the `key = value` entries of an experiment and its overrides.
#include "host/config/entries.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "host/base/error_format.h"
#include "host/config/model_source.h"

namespace learnsim {
namespace {

// Whether the entry `name` of an experiment replaces the entry `default_name` of its defaults.
bool supersedes(std::string_view name, std::string_view default_name) {
  const auto is_length = [](std::string_view key) { return key == "steps" || key == "alpha"; };
  return name == default_name || (is_length(name) && is_length(default_name)) ||
         (name.starts_with("record_") && default_name.starts_with("record_")) ||
         (default_name == "compare_to" && (name == "variant" || name == "sweep"));
}

// Removes the entries of `table` that `entries` supersede. `prefix` precedes their names.
void erase_superseded(Table& table, std::span<const DocumentEntry> entries,
                      std::string_view prefix) {
  std::erase_if(table, [&](auto& item) {
    const std::string name = normalize_key_name(fmt::format("{}{}", prefix, item.first));
    if (auto* inner = std::get_if<Table>(&item.second);
        inner != nullptr && (name == kParametersTable || name == "sweep")) {
      erase_superseded(*inner, entries, name == "sweep" ? "" : kParameterPrefix);
      if (inner->empty()) return true;
    }
    return std::ranges::any_of(
        entries, [&](const DocumentEntry& entry) { return supersedes(entry.name, name); });
  });
}

}  // namespace

std::string normalize_key_name(std::string_view name) {
  std::string normalized = to_lower_case(name);
  for (std::size_t start = normalized.find(kParameterPrefix); start != std::string::npos;
       start = normalized.find(kParameterPrefix, start)) {
    for (start += kParameterPrefix.size(); start < name.size() && name[start] != ','; ++start)
      normalized[start] = name[start];
  }
  return normalized;
}

DocumentEntry make_child_entry(const Document& document, const DocumentEntry& parent,
                               const std::string& name, const Value& value) {
  KeyPath path = parent.path;
  path.push_back(name);
  return {normalize_key_name(name), &value, path,
          document.get_line(path) == 0 ? parent.location : document.get_location(path)};
}

std::vector<DocumentEntry> list_entries(const Document& document, const DocumentEntry& parent) {
  std::vector<DocumentEntry> entries;
  for (const auto& [name, value] : parent.value ? std::get<Table>(*parent.value) : document.root) {
    const DocumentEntry entry = make_child_entry(document, parent, name, value);
    const auto* parameters = entry.name == kParametersTable ? std::get_if<Table>(&value) : nullptr;
    if (parameters == nullptr) {
      entries.push_back(entry);
      continue;
    }
    for (const auto& [parameter_name, parameter] : *parameters) {
      entries.emplace_back(make_child_entry(document, entry, parameter_name, parameter)).name =
          fmt::format("{}{}", kParameterPrefix, parameter_name);
    }
  }
  return entries;
}

std::vector<DocumentEntry> list_dotted_entries(const Document& document,
                                               const DocumentEntry& parent,
                                               const std::string& prefix) {
  std::multimap<std::uint32_t, DocumentEntry> entries_by_line;
  for (DocumentEntry& entry : list_entries(document, parent)) {
    entry.name.insert(0, prefix);
    const std::string stem = entry.name + ".";
    const auto* inner = std::get_if<Table>(entry.value);
    if (!inner || inner->empty() || !stem.starts_with(kPhasePrefix) ||
        std::ranges::count(stem, '.') > 2) {
      entries_by_line.emplace(document.get_line(entry.path), entry);
      continue;
    }
    for (const DocumentEntry& leaf : list_dotted_entries(document, entry, stem)) {
      entries_by_line.emplace(document.get_line(leaf.path), leaf);
    }
  }
  return entries_by_line | std::views::values | std::ranges::to<std::vector>();
}

std::optional<DocumentEntry> extract_entry(std::vector<DocumentEntry>& entries,
                                           std::string_view name) {
  std::optional<DocumentEntry> extracted;
  for (const DocumentEntry& entry : entries) {
    if (entry.name != name) continue;
    if (extracted) throw_duplicate_key_error(entry, extracted->location);
    extracted = entry;
  }
  std::erase_if(entries, [&](const DocumentEntry& entry) { return entry.name == name; });
  return extracted;
}

void throw_duplicate_key_error(const DocumentEntry& entry, std::string_view first_location) {
  throw_input_error(
      entry.location, entry.name,
      fmt::format("is also set at {}{}; remove one", first_location,
                  entry.name.starts_with(kParameterPrefix) ? "" : " (keys are case-insensitive)"));
}

Table select_defaults(const Table& defaults, std::span<const DocumentEntry> entries) {
  Table selected = defaults;
  erase_superseded(selected, entries, "");
  return selected;
}

Value get_override_value(const Override& key_override) {
  return std::holds_alternative<std::monostate>(key_override.value)
             ? parse_override_text(key_override.text)
             : key_override.value;
}

Value get_override_value(const Key& key, const Override& key_override) {
  Value value = get_override_value(key_override);
  const bool uses_raw_text = key.type == KeyType::kString &&
                             !std::holds_alternative<std::string>(value) &&
                             std::holds_alternative<std::monostate>(key_override.value);
  return uses_raw_text ? Value(key_override.text) : std::move(value);
}

std::vector<Override> extract_overrides(Document& document) {
  std::vector<DocumentEntry> entries = list_entries(document, {"", nullptr, {}, document.source});
  const std::optional<DocumentEntry> section = extract_entry(entries, kOverrideSection);
  if (!section) return {};
  if (!std::holds_alternative<Table>(*section->value)) {
    throw_input_error(section->location, section->name,
                      "must be one table of keys; in a file, start it with the line [override]");
  }
  std::vector<Override> overrides;
  for (const DocumentEntry& entry : list_dotted_entries(document, *section))
    overrides.push_back({entry.location, entry.name, "", *entry.value});
  std::erase_if(document.root,
                [](const auto& item) { return to_lower_case(item.first) == kOverrideSection; });
  return overrides;
}

std::vector<Override> flatten_overrides(std::span<const Override> overrides) {
  std::vector<Override> flat_overrides;
  for (const Override& key_override : overrides) {
    const Value value = to_lower_case(key_override.key) == kParametersTable
                            ? get_override_value(key_override)
                            : Value();
    const auto* parameters = std::get_if<Table>(&value);
    if (parameters == nullptr) {
      flat_overrides.push_back(key_override);
      continue;
    }
    for (const auto& [name, parameter] : *parameters) {
      flat_overrides.push_back(
          {key_override.option, fmt::format("{}{}", kParameterPrefix, name), "", parameter});
    }
  }
  return flat_overrides;
}

}  // namespace learnsim
