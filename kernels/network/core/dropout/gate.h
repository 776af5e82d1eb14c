// The interface of a gate: a dropout rule, which selects the hidden units that a step keeps. Use
// rs.h as a template for a new gate.
//
// A gate computes a score for each unit. Without kNeedsRanking, the units with a negative score are
// kept. With it, the engine orders the units by ascending score, breaking ties by index, and
// get_selection() says how many of the first units are kept or dropped. The engines implement the
// loops, the ranking and the random numbers.
//
// V is a float or a SIMD vector of floats, and Math supplies the math functions for it.
#pragma once

#include <concepts>
#include <string_view>

#include "kernels/common/macros.h"

namespace learnsim::network {

struct GateSettings {
  int unit_count = 0;  // the number of hidden units to select from
  float keep_fraction = 1;
  int kept_count = 0;  // keep_fraction × unit_count, rounded
  int reference_rank =
      1;  // the reference R is the unit value of this rank, where the largest has rank 1
  bool drop_top = true;  // whether the units with high values are dropped
  float temperature = 1;
};

template <class V>
struct GateInputs {
  V value;        // V_j, the value of unit j, which training updates (see ValueSettings)
  V usage_count;  // N_j, the number of steps that kept the unit
  V uniform;      // the unit's random number, with kNeedsNoise or kNeedsFrozenNoise
  V reference;    // R, with kNeedsReference
};

// Bit flags for a gate's inputs. The host reads only the configuration keys that the flags require.
enum GateRequirements : unsigned {
  kNeedsKeepFraction = 1,
  kNeedsRanking = 2,
  kNeedsNoise = 4,        // redrawn at each step
  kNeedsFrozenNoise = 8,  // constant over steps, so evaluation must scale by usage
  kNeedsValues = 16,
  kNeedsReference = 32,
  kNeedsTemperature = 64,
  kNeedsUsageScale = 128,  // keep probabilities are unequal, so eval_scale defaults to usage
};

struct RankSelection {
  int selected_count;
  bool keeps_selected;  // if false, the selected units are dropped and the others are kept
};

// Only signatures are checked, and they do not depend on Math, so `void` stands for it.
template <class T>
concept DropoutGate = requires(const GateInputs<float>& unit, const GateSettings& settings) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kRequirements } -> std::convertible_to<unsigned>;
  { T::template compute_score<void>(unit, settings) } -> std::same_as<float>;
} && ((T::kRequirements & kNeedsRanking) == 0 || requires(const GateSettings& settings) {
                        { T::get_selection(settings) } -> std::same_as<RankSelection>;
                      });

}  // namespace learnsim::network
