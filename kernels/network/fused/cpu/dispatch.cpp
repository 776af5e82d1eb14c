// Compiles the fused engine's CPU trainer for each instruction set, and dispatches to one of them.
#include <memory>

#include "kernels/network/core/activations.h"
#include "kernels/network/core/gates.h"
#include "kernels/network/core/losses.h"
#include "kernels/network/core/optimizers.h"
#include "kernels/network/core/ranking.h"
#include "kernels/network/fused/architecture.h"
#include "kernels/network/layered/factory.h"
#include "kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/network/fused/cpu/dispatch.cpp"
#include <hwy/foreach_target.h>

#include "kernels/network/fused/cpu/blocked_layer-inl.h"
#include "kernels/network/fused/cpu/trainer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

std::unique_ptr<network::Trainer> make_fused_trainer(Isa isa, const network::TrainingConfig& config,
                                                     const network::TrainingData& data,
                                                     std::uint64_t seed, std::uint32_t trial,
                                                     const network::NetworkState* initial_network) {
  return std::make_unique<FusedCpuTrainer>(isa, config, data, seed, trial, initial_network);
}

std::unique_ptr<network::BlockedLayer> make_blocked_layer(const network::TrainingConfig& config) {
  return std::make_unique<BlockedInputLayer>(config);
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace learnsim::network {

std::unique_ptr<Trainer> make_cpu_trainer(Isa isa, const TrainingConfig& config,
                                          const TrainingData& data, std::uint64_t seed,
                                          std::uint32_t trial, const NetworkState* network,
                                          const PollCallback& poll) {
  if (const Engine engine = select_cpu_engine(config); engine != Engine::kFused) {
    return make_layered_cpu_trainer(
        isa, config, data, seed, trial, network, poll,
        engine == Engine::kHybrid ? LEARNSIM_FOR_ISA(isa, make_blocked_layer)(config) : nullptr);
  }
  auto trainer = LEARNSIM_FOR_ISA(isa, make_fused_trainer)(isa, config, data, seed, trial, network);
  trainer->set_poll_callback(poll);
  return trainer;
}

}  // namespace learnsim::network
#endif
