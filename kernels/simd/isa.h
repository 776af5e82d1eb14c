// The instruction sets for which the CPU kernels are compiled.
#pragma once

#include <string_view>
#include <vector>

namespace learnsim {

enum class Isa { kScalar, kSse4, kAvx2, kAvx512 };

std::string_view to_text(Isa isa);

// Returns the instruction sets that this CPU supports, widest first.
std::vector<Isa> get_supported_isas();

// Returns the number of floats in a SIMD vector.
int get_lane_count(Isa isa);
inline constexpr int kMaxLanes = 16;

}  // namespace learnsim
