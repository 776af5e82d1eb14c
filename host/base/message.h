// Messages that hold keys, options and commands as data, so that each front end can format them in
// its own syntax.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace learnsim {

// The experiment key that an error is about.
struct KeyName {
  std::string name;
};

// An option of a command, which is a keyword argument in Python. For example:
//   initializer         command line    Python
//   {"out"}             --out           out=
//   {"force", true}     --force         force=True
//   {"trials", 8u}      --trials 8      trials=8
//   {"out", "a b"}      --out 'a b'     out='a b'
struct Option {
  std::string name;
  std::variant<std::monostate, bool, std::uint64_t, std::string> value = {};
};

// An override of an experiment key: `--set key=value`, or `key=value` in Python.
struct KeyOverride {
  std::string key;
  std::string value;
};

// A suggested `learnsim` command. It is formatted in backticks, quoted so that it can be pasted.
struct Command {
  std::string name;
  std::vector<std::string> arguments = {};
  std::vector<Option> options = {};
};

struct ErrorMessage {
  using Part = std::variant<std::string, KeyName, Option, KeyOverride, Command>;

  ErrorMessage() = default;
  ErrorMessage(const char* text) : parts{std::string(text)} {}
  ErrorMessage(std::string_view text) : parts{std::string(text)} {}
  ErrorMessage(std::string text) : parts{std::move(text)} {}
  ErrorMessage(KeyName key) : parts{std::move(key)} {}
  ErrorMessage(Option option) : parts{std::move(option)} {}
  ErrorMessage(KeyOverride assignment) : parts{std::move(assignment)} {}
  ErrorMessage(Command command) : parts{std::move(command)} {}

  std::vector<Part> parts;
};

// Replaces each "{}" in `pattern` by the next of `arguments`. Their counts must be equal.
ErrorMessage format_message(std::string_view pattern,
                            std::initializer_list<ErrorMessage> arguments);

std::string format_for_command_line(const ErrorMessage& message);

}  // namespace learnsim
