#include "kernels/simd/isa.h"

#include <hwy/targets.h>

#include <array>

namespace learnsim {
namespace {

struct IsaInfo {
  std::string_view name;
  std::int64_t highway_target;
  int lane_count;
};

constexpr std::array<IsaInfo, 4> kIsaInfos = {{
    {"scalar", HWY_SCALAR, 1},
    {"sse4", HWY_SSE4, 4},
    {"avx2", HWY_AVX2, 8},
    {"avx512", HWY_AVX3, 16},
}};

}  // namespace

std::string_view to_text(Isa isa) { return kIsaInfos.at(static_cast<int>(isa)).name; }

int get_lane_count(Isa isa) { return kIsaInfos.at(static_cast<int>(isa)).lane_count; }

std::vector<Isa> get_supported_isas() {
  const std::int64_t supported = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<Isa> isas;
  for (int index = kIsaInfos.size() - 1; index >= 0; --index) {
    if ((supported & kIsaInfos.at(index).highway_target) != 0)
      isas.push_back(static_cast<Isa>(index));
  }
  return isas;
}

}  // namespace learnsim
