// Generates the random numbers of custom models on the CPU.
#pragma once

#include "kernels/custom/launch.h"
#include "kernels/simd/isa.h"

namespace learnsim::custom {

using DrawGenerator = void (*)(const DrawRequest&);

DrawGenerator get_draw_generator(Isa isa, bool double_precision);

}  // namespace learnsim::custom
