// The arenas (per-trial memory blocks; see layered/layout.h) of a GPU trainer.
#pragma once

#include <cstddef>

#include "kernels/network/layered/layout.h"

namespace learnsim::network {

// A "network" is one trial of one variant. The networks are indexed as [variant][trial], and their
// arenas are `pitch` bytes apart.
struct GpuArenas {
  TrialArena first;
  std::ptrdiff_t pitch;
  unsigned trials_per_variant;
  unsigned variant_count;

  LEARNSIM_INLINE unsigned get_network_count() const { return variant_count * trials_per_variant; }
  LEARNSIM_INLINE unsigned get_variant(unsigned network) const {
    return network / trials_per_variant;
  }
  LEARNSIM_INLINE TrialArena get_trial(unsigned network) const {
    return {first.base + network * pitch, first.seed,
            first.trial_index + network % trials_per_variant};
  }
};

}  // namespace learnsim::network
