// The interface of a first layer that is trained by SGD on one example per step, and that makes one
// pass over its weights per block of steps. fused/cpu/ implements it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/state_archive.h"

namespace learnsim::network {

// A layer's parameters outside the layer's own storage. Both matrices are [input][unit].
template <class Float>
struct LayerParameters {
  Float* weights;
  Float* momenta;  // null if there are none, or if they are not to be copied
  std::ptrdiff_t stride;
  std::ptrdiff_t bias_row;
};

class BlockedLayer {
 public:
  static constexpr int kStepsPerBlock = 16;

  // An implicit constructor would be compiled for one instruction set and called from all of them.
  BlockedLayer() = default;
  virtual ~BlockedLayer() = default;

  // read_parameters() is called once, before the first block. write_parameters() follows a flush().
  virtual void read_parameters(const LayerParameters<const float>& source) = 0;
  virtual void write_parameters(const LayerParameters<float>& destination) const = 0;
  // Follows a flush(), or precedes the first block.
  virtual void transfer_state(StateArchive& archive) = 0;

  // Starts a block with the first `step_count` entries of `images`, which are padded and permuted.
  // It prefetches as many entries of `next_images`. At most Trainer::kStepMultiple steps may run
  // between calls of flush(), which applies every pending change.
  virtual void start_block(const std::uint8_t* const* images, int step_count,
                           const std::uint8_t* const* next_images) = 0;
  virtual void flush() = 0;

  // Each step of a block calls these two in order, with rows that are aligned and padded to a cache
  // line. update() returns whether this layer has diverged.
  virtual void compute_preactivations(float* destination) = 0;
  virtual bool update(const float* deltas, float rate) = 0;
};

}  // namespace learnsim::network
