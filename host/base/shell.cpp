#include "host/base/shell.h"

#include <algorithm>

namespace learnsim {
namespace {

bool is_literal_in_shell(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         std::string_view("%+,-./:=@_").contains(c);
}

}  // namespace

std::string quote_shell_word(std::string_view word) {
  // zsh expands a leading '=' to the path of a command.
  if (!word.empty() && word.front() != '=' && std::ranges::all_of(word, is_literal_in_shell)) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + '\'';
}

std::string join_shell_words(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    line += quote_shell_word(word);
  }
  return line;
}

}  // namespace learnsim
