// Replay from a bounded memory of earlier phases' examples, as specified in training_config.h. The
// memory is a prefix of a pseudorandom permutation of each phase's examples, so it needs no
// storage.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/network/layered/backend.h"

namespace learnsim::network {

struct ReplayMemory {
  const PhasePools* phases;
  std::uint32_t max_examples_per_phase;
  std::uint32_t size;

  // `device_phases` points to the back end's copy of `earlier_phases`.
  static ReplayMemory create(const ReplaySettings& replay,
                             std::span<const PhasePools> earlier_phases,
                             const PhasePools* device_phases) {
    ReplayMemory memory = {device_phases, 0, 0};
    if (replay.capacity == 0 || earlier_phases.empty()) return memory;
    memory.max_examples_per_phase = replay.capacity / earlier_phases.size();
    for (const PhasePools& phase : earlier_phases)
      memory.size += std::min(memory.max_examples_per_phase, phase.size);
    return memory;
  }

  template <class Math>
  LEARNSIM_INLINE SampledExample sample_example(const TrialArena& trial, std::uint32_t step,
                                                int index) const {
    std::uint32_t entry =
        draw_index(size, get_random_word<Math>(trial.get_stream(StreamId::kReplay), step, index));
    int phase = 0;
    for (; entry >= get_stored_count(phase); ++phase) entry -= get_stored_count(phase);
    const PhasePools phase_pools = phases[phase];
    const Shuffle permutation =
        make_shuffle<Math>(trial.get_stream(StreamId::kMemory), phase, phase_pools.size);
    return find_example(phase_pools.pools, phase_pools.pool_count, permutation(entry));
  }

  LEARNSIM_INLINE std::uint32_t get_stored_count(int phase) const {
    return phases[phase].size < max_examples_per_phase ? phases[phase].size
                                                       : max_examples_per_phase;
  }
};

}  // namespace learnsim::network
