#include "host/config/key_docs.h"

#include <fmt/format.h>

#include <string_view>

#include "host/config/key_validation.h"

namespace learnsim {
namespace {

std::string_view get_key_scope_name(KeyScope scope) {
  switch (scope) {
    case KeyScope::kExperiment:
      return "experiment";
    case KeyScope::kVariant:
      return "variant";
    case KeyScope::kPhase:
      return "variant or phase";
    case KeyScope::kPhaseOnly:
      break;
  }
  return "phase";
}

// Formats the default as it would be written in a TOML file.
std::string format_default_value(const Value& default_value) {
  if (std::holds_alternative<std::monostate>(default_value)) return "";
  const std::string_view quote = std::holds_alternative<std::string>(default_value) ? "\"" : "";
  return fmt::format("`{0}{1}{0}`", quote, to_text(default_value));
}

// An unescaped vertical bar would end the table cell.
std::string escape_markdown_cell(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    if (character == '|') escaped += '\\';
    escaped += character;
  }
  return escaped;
}

std::string format_key_section(std::string_view heading, std::span<const Key> keys) {
  std::string text = fmt::format(
      "## {}\n\n| Key | Default | Allowed values | Scope | Meaning |\n|---|---|---|---|---|\n",
      heading);
  for (const Key& key : keys) {
    text += fmt::format("| `{}` | {} | {} | {} | {} |\n", key.name,
                        format_default_value(key.default_value), describe_allowed_values(key),
                        get_key_scope_name(key.scope), escape_markdown_cell(key.help));
  }
  return text;
}

}  // namespace

std::string format_key_reference(std::span<const Schema> schemas) {
  std::string text = format_key_section("Keys of every model", get_common_keys_for_models(schemas));
  for (const Schema& schema : schemas) {
    text += '\n';
    text += format_key_section(fmt::format("Keys of the {} model", schema.model), schema.keys);
  }
  return text;
}

}  // namespace learnsim
