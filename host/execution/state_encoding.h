// Converts a simulation's state to and from bytes. Each item is its length, as 8 bytes, and then a
// copy of its memory. The items' meaning is private to one version of the source code.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "host/execution/snapshotter.h"

namespace learnsim {

// Returns the size of save_state()'s result, without copying anything.
std::size_t measure_state(const StateTransfer& transfer);
std::string save_state(const StateTransfer& transfer);
// Throws InvalidStateError unless `transfer` consumes exactly `bytes`.
void load_state(std::string_view bytes, const StateTransfer& transfer);

}  // namespace learnsim
