// Runs a gate (a dropout rule; see dropout/gate.h) on one warp.
#pragma once

#include <cstdint>

#include "kernels/cuda/reductions.cuh"
#include "kernels/network/core/cuda_math.cuh"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/ranking.h"

namespace learnsim::network {

// An instance is stored in shared memory. `scratch` is one word of shared memory per unit, padded
// to a multiple of the warp size. It holds the sort keys during ranking, and on return the mask: 1
// for each kept unit, and 0 for the others.
class WarpGate {
 public:
  template <class Gate>
  __device__ __forceinline__ void compute_mask(const Stream& stream, const GateSettings& settings,
                                               std::uint32_t step, const float* values,
                                               const int* usage_counts, std::int32_t* scratch) {
    const int unit_count = settings.unit_count;
    const int padded_width = round_up(unit_count, gpu::kWarpSize);

    GateInputs<float> unit = {};
    if constexpr ((Gate::kRequirements & kNeedsReference) != 0) {
#pragma unroll 1
      for (int index = get_lane(); index < padded_width; index += gpu::kWarpSize) {
        scratch[index] = index < unit_count ? to_sort_key(values[index]) : kMaxSortKey;
      }
      const std::int32_t key =
          find_threshold(scratch, padded_width, unit_count - settings.reference_rank, value_guess_)
              .key;
      std::int32_t min_key = kMaxSortKey;
#pragma unroll 1
      for (int index = get_lane(); index < padded_width; index += gpu::kWarpSize) {
        if (scratch[index] >= key) min_key = min(min_key, scratch[index]);
      }
      unit.reference =
          from_sort_key(gpu::warp_reduce(min_key, [](int a, int b) { return min(a, b); }));
    }
    if constexpr ((Gate::kRequirements & (kNeedsNoise | kNeedsFrozenNoise)) != 0) {
      __syncwarp();
#pragma unroll 1
      for (int quad = get_lane(); quad < padded_width / kQuadSize; quad += gpu::kWarpSize) {
        reinterpret_cast<Quad*>(scratch)[quad] =
            draw_uniform_quad(stream, (Gate::kRequirements & kNeedsNoise) != 0 ? step : 0, quad);
      }
      __syncwarp();
    }

    constexpr bool kByRank = (Gate::kRequirements & kNeedsRanking) != 0;
#pragma unroll 1
    for (int index = get_lane(); index < padded_width; index += gpu::kWarpSize) {
      std::int32_t entry = kByRank ? kMaxSortKey : 0;
      if (index < unit_count) {
        unit.value = values[index];
        unit.usage_count = static_cast<float>(usage_counts[index]);
        unit.uniform = __int_as_float(scratch[index]);
        const float score = Gate::template compute_score<GpuMath>(unit, settings);
        entry = kByRank ? to_sort_key(score) : static_cast<std::int32_t>(score < 0);
      }
      scratch[index] = entry;
    }
    if constexpr (kByRank) {
      const RankSelection selection = Gate::get_selection(settings);
      auto [key, tie_count] =
          find_threshold(scratch, padded_width, selection.selected_count, score_guess_);
#pragma unroll 1
      for (int index = get_lane(); index < padded_width; index += gpu::kWarpSize) {
        const unsigned tied_lanes = __ballot_sync(gpu::kFullWarpMask, scratch[index] == key);
        const bool is_selected =
            scratch[index] < key ||
            (scratch[index] == key && gpu::count_lower_lane_votes(tied_lanes) < tie_count);
        tie_count -= __popc(tied_lanes);
        scratch[index] = static_cast<std::int32_t>(index < unit_count &&
                                                   is_selected == selection.keeps_selected);
      }
    }
  }

 private:
  static __device__ __forceinline__ int get_lane() { return threadIdx.x % gpu::kWarpSize; }

  // Each lane reads only the keys that it wrote.
  static __device__ __forceinline__ RankThreshold find_threshold(const std::int32_t* keys,
                                                                 int padded_width,
                                                                 int selected_count,
                                                                 std::int32_t& guess) {
    const RankThreshold threshold =
        find_rank_threshold(selected_count, guess, [&](std::int32_t key) {
          int below_count = 0;
#pragma unroll 1
          for (int index = get_lane(); index < padded_width; index += gpu::kWarpSize) {
            below_count += __popc(__ballot_sync(gpu::kFullWarpMask, keys[index] < key));
          }
          return below_count;
        });
    __syncwarp();  // every lane must read `guess` before lane 0 overwrites it
    if (get_lane() == 0) guess = threshold.key;
    return threshold;
  }

  // The previous thresholds for the values and for the scores, at which the next searches start.
  std::int32_t value_guess_ = 0;
  std::int32_t score_guess_ = 0;
};

}  // namespace learnsim::network
