#include "host/config/document.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <utility>

#include "host/base/errors.h"
#include "host/config/toml_limits.h"

namespace learnsim {
namespace {

// Each entry of Document::lines stores its full path, so long or deeply nested keys multiply the
// memory use.
constexpr std::size_t kMaxTotalPathBytes = std::size_t{32} << 20;

class TomlConverter {
 public:
  explicit TomlConverter(std::string_view source) : source_(source) {}

  Value operator()(const toml::table& table) {
    // toml++ sorts by name, but the source order of a sweep's keys determines the order of its
    // variants.
    std::vector<std::pair<const toml::key*, const toml::node*>> source_order;
    for (const auto& [key, node] : table) source_order.emplace_back(&key, &node);
    std::ranges::sort(source_order, [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    Table entries;
    for (const auto& [key, node] : source_order) {
      path_.emplace_back(key->str());
      record_line(key->source().begin.line);
      entries.emplace_back(key->str(), node->visit(*this));
      path_.pop_back();
    }
    return entries;
  }

  Value operator()(const toml::array& array) {
    List items;
    for (const toml::node& node : array) {
      path_.push_back(std::to_string(items.size()));
      if (node.is_table()) record_line(node.source().begin.line);
      items.push_back(node.visit(*this));
      path_.pop_back();
    }
    return items;
  }

  template <typename T>
  Value operator()(const toml::value<T>& scalar) {
    if constexpr (toml::is_chronological<T>) {
      return (std::ostringstream() << scalar.get()).str();
    } else {
      return scalar.get();
    }
  }

  std::map<KeyPath, std::uint32_t> lines;

 private:
  void record_line(std::uint32_t line) {
    for (const std::string& name : path_) path_bytes_ += sizeof(std::string) + name.size();
    if (path_bytes_ > kMaxTotalPathBytes) {
      throw InputError(fmt::format("{}:{}: the keys' full names exceed {} MB; shorten them",
                                   source_, line, kMaxTotalPathBytes >> 20));
    }
    lines[path_] = line;
  }

  std::string_view source_;
  KeyPath path_;
  std::size_t path_bytes_ = 0;
};

// The parser's message states the expected token, which rarely tells the user what to change.
std::string_view get_syntax_error_hint(std::string_view parser_message) {
  const auto has_substring = [&](std::string_view word) { return parser_message.contains(word); };
  if (has_substring("utf-8")) return "save the file as UTF-8";
  if (has_substring("redefine")) {
    return "give each key once, and write [[variant]] and [[phase]] with double brackets";
  }
  if (has_substring("escape") || has_substring("unicode"))
    return "put text with backslashes in 'single quotes'";
  return "write key = value, with words in \"quotes\" and numbers such as 0.5 or 1e6";
}

}  // namespace

std::uint32_t Document::get_line(const KeyPath& path) const {
  const auto match = lines.find(path);
  return match == lines.end() ? 0 : match->second;
}

std::string Document::get_location(const KeyPath& path) const {
  return get_line(path) == 0 ? source : fmt::format("{}:{}", source, get_line(path));
}

Document read_toml(std::string_view text, std::string_view source) {
  if (text.contains('\0')) {
    throw InputError(
        fmt::format("{}: the file is UTF-16, or is not text; save it as UTF-8", source));
  }
  if (const auto violation = find_limit_violation(text)) {
    throw InputError(fmt::format("{}:{}: {}", source, violation->line, violation->message));
  }
  try {
    TomlConverter converter(source);
    Table root = std::get<Table>(converter(toml::parse(text)));
    return {std::string(source), std::move(root), std::move(converter.lines)};
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}:{}: not valid TOML ({}); {}", source,
                                 error.source().begin.line, error.description(),
                                 get_syntax_error_hint(error.description())));
  }
}

Value convert_numeric_text(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) return value;
  constexpr std::string_view kWhitespace = " \t\r\n";
  std::string_view digits = *text;
  digits.remove_prefix(std::min(digits.find_first_not_of(kWhitespace), digits.size()));
  digits = digits.substr(0, digits.find_last_not_of(kWhitespace) + 1);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  const auto parse_whole_text = [&](auto& number) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && end == digits.end();
  };
  if (std::int64_t integer = 0; parse_whole_text(integer)) return integer;
  if (double number = 0; parse_whole_text(number)) return number;
  return value;
}

Value parse_override_text(std::string_view text) {
  const std::string assignment = fmt::format("value = {}", text);
  if (find_limit_violation(assignment)) return std::string(text);
  try {
    const toml::table table = toml::parse(assignment);
    if (table.size() == 1) return table.get("value")->visit(TomlConverter("--set"));
  } catch (const toml::parse_error&) {
    return convert_numeric_text(std::string(text));
  }
  return std::string(text);
}

}  // namespace learnsim
