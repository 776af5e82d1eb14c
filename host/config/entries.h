// Lists the `key = value` entries of a document, with normalized names and their locations.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/config/document.h"
#include "host/config/experiment.h"

namespace learnsim {

inline constexpr std::string_view kPhasePrefix = "phase.";

// One `key = value` as written, but with its name normalized.
struct DocumentEntry {
  std::string name;
  const Value* value;
  KeyPath path;
  std::string location;
};

// Converts a key's name, or a comma-separated list of them, to lower case, except for the NAME in
// `parameters.NAME`.
std::string normalize_key_name(std::string_view name);

// An entry with no line number inherits the location of `parent`.
DocumentEntry make_child_entry(const Document& document, const DocumentEntry& parent,
                               const std::string& name, const Value& value);

// The value of `parent` is a table, or null for the document's root. Each entry of a table
// `parameters` in it is listed as `parameters.NAME`.
std::vector<DocumentEntry> list_entries(const Document& document, const DocumentEntry& parent);

// TOML parses the dotted key phase.2.rate as nested tables. This also flattens those into one name,
// and restores the source order.
std::vector<DocumentEntry> list_dotted_entries(const Document& document,
                                               const DocumentEntry& parent,
                                               const std::string& prefix = "");

// Removes and returns the entry `name`, which is structural (a section or a variant's name) and not
// a key.
std::optional<DocumentEntry> extract_entry(std::vector<DocumentEntry>& entries,
                                           std::string_view name);

[[noreturn]] void throw_duplicate_key_error(const DocumentEntry& entry,
                                            std::string_view first_location);

// Returns the entries of `defaults` that `entries` do not supersede.
Table select_defaults(const Table& defaults, std::span<const DocumentEntry> entries);

Value get_override_value(const Override& key_override);
// For a string key, `--set title=2024` gives the raw text, and `--set 'title="a"'` the parsed TOML
// string.
Value get_override_value(const Key& key, const Override& key_override);

// Removes the section kOverrideSection from `document`, and returns its entries.
std::vector<Override> extract_overrides(Document& document);

// Replaces an override of the table `parameters` by an override of each of its entries.
std::vector<Override> flatten_overrides(std::span<const Override> overrides);

}  // namespace learnsim
