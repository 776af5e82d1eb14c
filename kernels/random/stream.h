// Defines the random numbers of a trial. Every draw is Philox4x32-10 of a counter, keyed by the
// seed, so a trial gets the same numbers on any thread or device, and in every variant.
#pragma once

#include <cstdint>

#include "kernels/common/macros.h"
#include "kernels/random/uniform.h"

namespace learnsim {

// All stream ids. Every result depends on their values: append new ones, and never reuse a value.
enum class StreamId : std::uint32_t {
  kInitialState = 0,  // the step is the column index in the linear model's weight error D
  kInput = 1,
  kPerturbation = 2,
  kInitialWeights = 3,  // the step is the row index in a network's weights
  kInitialValues = 4,
  kExample = 5,
  // The noise of the dropout rule.
  kGate = 6,
  kWeightPerturbation = 7,  // with N inputs, entry (i, j) is normal 4⌈N/4⌉ i + j
  kTeacherNoise = 8,
  kBaselinePerturbation = 9,
  kRewardNoise = 10,
  // kernels/network/core/training_config.h documents the following ids.
  kInitialOutputBiases = 11,
  kEpoch = 12,
  kPixelOrder = 13,
  kMemory = 14,
  kReplay = 15,
  kFisher = 16,
  kContext = 17,
  kFeedbackWeights = 18,
  kClassOrder = 19,
};

// Returns the stream id for `layer` of a network, counted from 0.
LEARNSIM_INLINE StreamId get_layer_stream_id(StreamId stream_id, int layer) {
  return static_cast<StreamId>(static_cast<std::uint32_t>(stream_id) + 256 * layer);
}

// The random stream of one trial and one stream id. At each step it is a sequence of 32-bit words,
// of which words 4b to 4b + 3 are Philox of the counter (b, trial, stream_id, step). With this
// order, no multiplication in the first three rounds depends on both the trial and the step.
//
// Words 2p and 2p + 1, read as signed integers a and b, give normals 2p and 2p + 1 (Box-Muller):
//   u = (a + ½) / 2³¹,   θ = (π/2) b / 2³¹,   sign(u) √(−2 ln |u|) (cos θ, sin θ).
// So |u| has 31 bits and is never 0, and the maximum magnitude of a normal is 6.66.
//
// Word w gives the uniform (⌊w / 2⁹⌋ + ½) / 2²³, which a float represents exactly.
struct Stream {
  std::uint64_t seed;
  std::uint32_t trial;
  StreamId stream_id;
};

inline constexpr int kWordsPerBlock = 4;

}  // namespace learnsim
