// Shell quoting for the commands that error messages suggest.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "host/base/message.h"

namespace learnsim {

// Returns text that a POSIX shell expands to exactly `word`. It is quoted only if necessary.
std::string quote_shell_word(std::string_view word);

// Quotes each of `words`, and joins them with spaces.
std::string join_shell_words(std::span<const std::string> words);

// Formats `message` in the command line's syntax. Each suggested command that has arguments starts
// with `program`, the path by which learnsim was invoked, so that it can be pasted into a shell
// even if learnsim is not on PATH.
std::string format_for_command_line(const ErrorMessage& message, std::string_view program);

}  // namespace learnsim
