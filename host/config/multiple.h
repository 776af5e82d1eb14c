// A multiple of a symbol that represents a number, such as "20*tau". The model evaluates the
// symbol: `tau`, for example, is a time constant of the linear model (see docs/keys.md).
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace learnsim {

struct SymbolicMultiple {
  double factor = 1;   // finite, and above 0
  std::string symbol;  // in lower case
  std::string text;    // the canonical form: "20*tau" for "20.0 * TAU"
};

// Parses "tau", "20*tau", "20 tau", "tau*20", "tau/2" or "3*tau/2", ignoring spaces and letter
// case. Any sequence of letters is a symbol.
std::optional<SymbolicMultiple> parse_symbolic_multiple(std::string_view text);

}  // namespace learnsim
