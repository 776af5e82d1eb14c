// The three exception types that abort a command. The command line maps each to an exit status.
#pragma once

#include <memory>
#include <stdexcept>

#include "host/base/message.h"

namespace learnsim {

// An error with a structured message. what() is the message in the command line's syntax. Code that
// adds context to an error uses get_message(), which keeps the keys and options as data.
class StructuredError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  explicit StructuredError(const ErrorMessage& message)
      : std::runtime_error(format_for_command_line(message)),
        message_(std::make_shared<const ErrorMessage>(message)) {}

  ErrorMessage get_message() const { return message_ ? *message_ : ErrorMessage(what()); }

 private:
  std::shared_ptr<const ErrorMessage>
      message_;  // null for plain text; shared, so copies cannot throw
};

// Invalid input. The message names the file, the key and the fix.
struct InputError : StructuredError {
  using StructuredError::StructuredError;
};

// A failure of the environment: a device, the disk or the network.
struct MachineError : StructuredError {
  using StructuredError::StructuredError;
};

// The user or a signal requested cancellation.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

}  // namespace learnsim
