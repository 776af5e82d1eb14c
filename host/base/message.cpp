#include "host/base/message.h"

#include <fmt/format.h>

#include <stdexcept>

#include "host/base/shell.h"

namespace learnsim {
namespace {

struct CommandLineFormatter {
  std::string_view program;

  std::string operator()(const std::string& text) const { return text; }
  std::string operator()(const KeyName& key) const { return key.name; }

  std::string operator()(const Option& option) const {
    if (const auto* number = std::get_if<std::uint64_t>(&option.value)) {
      return fmt::format("--{} {}", option.name, *number);
    }
    const auto* text = std::get_if<std::string>(&option.value);
    if (text == nullptr) return "--" + option.name;
    // As a separate word, a value that starts with a hyphen would be parsed as an option.
    return fmt::format("--{}{}{}", option.name, text->starts_with('-') ? '=' : ' ',
                       quote_shell_word(*text));
  }

  std::string operator()(const KeyOverride& assignment) const {
    return "--set " + quote_shell_word(assignment.key + '=' + assignment.value);
  }

  std::string operator()(const Command& command) const {
    std::string line = fmt::format(
        "`{} {}", command.arguments.empty() ? "learnsim" : quote_shell_word(program), command.name);
    // Only a relative path can start with a hyphen here.
    for (const std::string& argument : command.arguments) {
      line += ' ' + quote_shell_word(argument.starts_with('-') ? "./" + argument : argument);
    }
    for (const Option& option : command.options) line += ' ' + (*this)(option);
    return line + '`';
  }
};

}  // namespace

ErrorMessage format_message(std::string_view pattern,
                            std::initializer_list<ErrorMessage> arguments) {
  constexpr std::string_view kField = "{}";
  ErrorMessage message;
  for (const ErrorMessage& argument : arguments) {
    const std::size_t offset = pattern.find(kField);
    if (offset == std::string_view::npos)
      throw std::logic_error("pattern has fewer {} fields than arguments");
    message.parts.emplace_back(std::string(pattern.substr(0, offset)));
    message.parts.append_range(argument.parts);
    pattern.remove_prefix(offset + kField.size());
  }
  if (pattern.contains(kField)) throw std::logic_error("pattern has more {} fields than arguments");
  message.parts.emplace_back(std::string(pattern));
  return message;
}

std::string format_for_command_line(const ErrorMessage& message) {
  return format_for_command_line(message, "learnsim");
}

std::string format_for_command_line(const ErrorMessage& message, std::string_view program) {
  std::string text;
  for (const ErrorMessage::Part& part : message.parts)
    text += std::visit(CommandLineFormatter{program}, part);
  return text;
}

}  // namespace learnsim
