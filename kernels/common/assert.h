// Assertions for preconditions in host code.
#pragma once

#include <stdexcept>
#include <string>

namespace learnsim {

[[noreturn]] inline void throw_failed_precondition(const char* file, int line,
                                                   const char* condition) {
  throw std::logic_error(std::string(file) + ":" + std::to_string(line) +
                         ": precondition failed: " + condition);
}

}  // namespace learnsim

// Throws std::logic_error if `condition` is false. A failure is a bug in the caller: invalid user
// input must be rejected earlier. It is enabled in every build, so keep it out of hot loops.
#define LEARNSIM_EXPECT(condition) \
  ((condition) ? void() : ::learnsim::throw_failed_precondition(__FILE__, __LINE__, #condition))
