// Runs a gate (a dropout rule; see dropout/gate.h) on the CPU.
#if defined(LEARNSIM_NETWORK_CPU_GATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_GATE_INL_H
#undef LEARNSIM_NETWORK_CPU_GATE_INL_H
#else
#define LEARNSIM_NETWORK_CPU_GATE_INL_H
#endif

#include <algorithm>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/ranking.h"
#include "kernels/random/uniform-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class CpuGate {
 public:
  CpuGate(int unit_count, int padded_width)
      : unit_count_(unit_count),
        padded_width_(padded_width),
        uniforms_(padded_width),
        keys_(padded_width),
        mask_(padded_width) {}

  // Returns the mask: 1 for each kept unit, and 0 for the others.
  template <class Gate>
  HWY_NOINLINE const float* compute_mask(const network::GateSettings& settings,
                                         const Stream& stream, std::uint32_t step,
                                         const float* values, const int* usage_counts) {
    using namespace network;
    GateInputs<Floats> unit = {};
    if constexpr ((Gate::kRequirements & kNeedsReference) != 0) {
      unit.reference = splat(find_value_at_rank(values, settings.reference_rank)).raw;
    }
    const float* uniforms = nullptr;
    if constexpr ((Gate::kRequirements & (kNeedsNoise | kNeedsFrozenNoise)) != 0) {
      uniforms = uniforms_.draw(stream, (Gate::kRequirements & kNeedsNoise) != 0 ? step : 0);
    }
    float* const mask = mask_.data();
    for (std::ptrdiff_t index = 0, end = padded_width_; index < end; index += kFloatLaneCount) {
      unit.value = load_floats(values + index);
      unit.usage_count = hn::ConvertTo(Tag<float>(), load(usage_counts + index)).raw;
      if (uniforms != nullptr) unit.uniform = load_floats(uniforms + index);
      const Floats score = Gate::template compute_score<Math>(unit, settings);
      store_floats(
          (Gate::kRequirements & kNeedsRanking) != 0 ? score : Math::one_if_positive(-score),
          mask + index);
    }
    if constexpr ((Gate::kRequirements & kNeedsRanking) != 0)
      convert_scores_to_mask(Gate::get_selection(settings));
    for (int index = unit_count_; index < padded_width_; ++index) mask[index] = 0;
    return mask;
  }

 private:
  network::RankThreshold find_threshold(const float* HWY_RESTRICT scores, int selected_count,
                                        std::int32_t& guess) {
    std::int32_t* HWY_RESTRICT keys = keys_.data();
    const int unit_count = unit_count_;
    const std::ptrdiff_t padded_width = padded_width_;
    for (std::ptrdiff_t index = 0; index < padded_width; index += kFloatLaneCount) {
      for (int lane = 0; lane < kFloatLaneCount; ++lane) {
        const int unit = static_cast<int>(index) + lane;
        keys[index + lane] = std::max(network::to_sort_key(scores[index + lane]),
                                      unit < unit_count ? INT32_MIN : network::kMaxSortKey);
      }
    }
    const network::RankThreshold threshold =
        network::find_rank_threshold(selected_count, guess, [&](std::int32_t key) HWY_ATTR {
          auto below_count = splat(0);
          for (std::ptrdiff_t index = 0; index < padded_width; index += kFloatLaneCount) {
            below_count -= hn::VecFromMask(Tag<std::int32_t>(), load(keys + index) < splat(key));
          }
          return sum_lanes(below_count);
        });
    guess = threshold.key;
    return threshold;
  }

  float find_value_at_rank(const float* values, int rank) {
    const auto key = splat(find_threshold(values, unit_count_ - rank, value_guess_).key);
    auto min_key = splat(network::kMaxSortKey);
    for (std::ptrdiff_t index = 0; index < padded_width_; index += kFloatLaneCount) {
      const auto keys = load(&keys_[index]);
      min_key = hn::Min(min_key, hn::IfThenElse(keys < key, splat(network::kMaxSortKey), keys));
    }
    return network::from_sort_key(hn::GetLane(hn::MinOfLanes(Tag<std::int32_t>(), min_key)));
  }

  // Overwrites the scores in mask_ with 1 for each kept unit, and 0 for the others.
  void convert_scores_to_mask(network::RankSelection selection) {
    auto [key, tie_count] = find_threshold(mask_.data(), selection.selected_count, score_guess_);
    const float selected_mask = selection.keeps_selected ? 1 : 0;
    for (std::ptrdiff_t index = 0; index < padded_width_; index += kFloatLaneCount) {
      const auto is_below = hn::RebindMask(Tag<float>(), load(&keys_[index]) < splat(key));
      store(hn::IfThenElse(is_below, splat(selected_mask), splat(1 - selected_mask)),
            &mask_[index]);
    }
    for (int index = 0; tie_count > 0; ++index) {
      if (keys_[index] != key) continue;
      mask_[index] = selected_mask;
      --tie_count;
    }
  }

  int unit_count_;
  int padded_width_;
  UniformGenerator uniforms_;
  AlignedVector<std::int32_t> keys_;
  AlignedVector<float> mask_;
  // The previous thresholds for the values and for the scores, at which the next searches start.
  std::int32_t value_guess_ = 0;
  std::int32_t score_guess_ = 0;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
