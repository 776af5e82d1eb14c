#include "host/config/experiment_toml.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "host/base/error_format.h"
#include "host/base/format.h"
#include "host/config/entries.h"
#include "host/config/inputs.h"
#include "host/config/items.h"

namespace learnsim {
namespace {

// Python names a Model object in this way. Its functions' text alone cannot be run.
constexpr std::string_view kModelObjectPrefix = "<model";

std::string quote_toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') quoted += '\\';
    if (character == '\n') {
      quoted += "\\n";
    } else if (static_cast<unsigned char>(character) < 0x20 || character == 0x7f) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(character));
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

std::string format_toml_key(std::string_view name) {
  const bool is_bare = !name.empty() && std::ranges::all_of(name, [](unsigned char byte) {
    return byte == '_' || (byte < 0x80 && std::isalnum(byte) != 0);
  });
  return is_bare ? std::string(name) : quote_toml_string(name);
}

bool is_table_list(const Value& value) {
  const auto* items = std::get_if<List>(&value);
  return items != nullptr && !items->empty() && std::ranges::all_of(*items, [](const Value& item) {
           return std::holds_alternative<Table>(item);
         });
}

// toml++ would sort the keys, but the order of a sweep's keys determines that of its variants.
class TomlWriter {
 public:
  explicit TomlWriter(const Document& document) : document_(document) {}

  bool is_too_large() const { return text_.size() > kMaxExperimentMegabytes << 20; }
  const std::string& get_text() const { return text_; }

  void write_line(std::string_view line) { text_.append(line).append("\n"); }

  void write_assignment(std::string_view name, const Value& value) {
    text_ += format_toml_key(name) + " = ";
    write_value(value);
    text_ += '\n';
  }

  // `section` is a table, or a list of tables.
  void write_section(const DocumentEntry& section) {
    const auto* tables = std::get_if<List>(section.value);
    if (tables == nullptr) {
      write_line(fmt::format("\n[{}]", format_toml_key(section.name)));
      return write_entries(section);
    }
    for (std::size_t index = 0; const Value& table : *tables) {
      write_line(fmt::format("\n[[{}]]", format_toml_key(section.name)));
      write_entries(make_child_entry(document_, section, std::to_string(index++), table));
    }
  }

 private:
  void write_entries(const DocumentEntry& table, std::string_view prefix = {}) {
    for (const DocumentEntry& entry : list_dotted_entries(document_, table)) {
      if (prefix.empty() && entry.name == "sweep" && std::holds_alternative<Table>(*entry.value)) {
        write_entries(entry, "sweep.");
        continue;
      }
      text_ += prefix;
      write_assignment(entry.name, *entry.value);
    }
  }

  void write_value(const Value& value) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      text_ += quote_toml_string(*text);
    } else if (const auto* table = std::get_if<Table>(&value)) {
      text_ += '{';
      for (std::string_view separator; const auto& [name, item] : *table) {
        text_.append(separator).append(format_toml_key(name)).append(" = ");
        write_value(item);
        separator = ", ";
      }
      text_ += '}';
    } else if (is_list(value)) {
      const ListView items(value);
      text_ += '[';
      for (std::size_t index = 0; index < items.size() && !is_too_large(); ++index) {
        if (index > 0) text_ += ", ";
        write_value(items[index]);
      }
      text_ += ']';
    } else {
      const std::string scalar = to_text(value);
      const bool looks_like_integer = scalar.find_first_not_of("-0123456789") == std::string::npos;
      text_ += scalar + (std::holds_alternative<double>(value) && looks_like_integer ? ".0" : "");
    }
  }

  const Document& document_;
  std::string text_;
};

void write_overrides(const ExperimentInputs& inputs, TomlWriter& writer) {
  std::map<std::string, Value> values;
  for (const Override& key_override : inputs.raw_overrides) {
    const std::string name = to_lower_case(key_override.key);
    if (name == "phase" || name == "variant" || name == "sweep")
      values[name] = get_override_value(key_override);
  }
  for (const auto& [address, assignment] : inputs.overrides)
    values[inputs.format_key_name(address)] = assignment.value;
  values.erase(std::string(kSourceKey));
  if (!values.empty()) writer.write_line(fmt::format("\n[{}]", kOverrideSection));
  for (const auto& [name, value] : values) writer.write_assignment(name, value);
}

}  // namespace

std::string format_experiment_toml(const Experiment& experiment, std::string_view version) {
  const ExperimentInputs& inputs = *experiment.inputs;
  const Document& document = inputs.document;
  std::vector<DocumentEntry> entries = list_entries(document, {"", nullptr, {}, document.source});
  TomlWriter writer(document);
  writer.write_line(fmt::format(
      "# Written by learnsim {}. `learnsim run` on this file repeats the run.", version));
  if (inputs.source) {
    std::erase_if(entries, [](const DocumentEntry& entry) { return entry.name == kSourceKey; });
    const std::string& name = inputs.source->get_name();
    const bool is_object = name.starts_with(kModelObjectPrefix);
    if (is_object) writer.write_line("# The model was a Python object. Pass it again as source=.");
    writer.write_assignment(kSourceKey, is_object ? name : std::string(kSourceFile));
  }
  if (experiment.title.empty() && !std::ranges::contains(entries, "title", &DocumentEntry::name))
    writer.write_assignment("title", sanitize_line(experiment.source));
  const auto sections = std::ranges::stable_partition(entries, [](const DocumentEntry& entry) {
    return !std::holds_alternative<Table>(*entry.value) && !is_table_list(*entry.value);
  });
  for (const DocumentEntry& entry : std::span(entries.begin(), sections.begin()))
    writer.write_assignment(entry.name, *entry.value);
  for (const DocumentEntry& section : sections) writer.write_section(section);
  write_overrides(inputs, writer);
  return writer.is_too_large() ? std::string() : writer.get_text();
}

}  // namespace learnsim
