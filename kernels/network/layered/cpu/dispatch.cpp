// Compiles the layered engine for each instruction set, and dispatches to one of them.
#include <memory>
#include <utility>

#include "kernels/network/core/ranking.h"
#include "kernels/network/layered/factory.h"
#include "kernels/network/layered/layered_trainer.h"
#include "kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/network/layered/cpu/dispatch.cpp"
#include <hwy/foreach_target.h>

#include "kernels/network/layered/cpu/backend-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

std::unique_ptr<network::Trainer> make_layered_trainer(
    const network::TrainingConfig& config, const network::TrainingData& data, std::uint64_t seed,
    std::uint32_t trial, const network::NetworkState* initial_network,
    const network::PollCallback& poll, std::unique_ptr<network::BlockedLayer> first_layer) {
  auto trainer =
      std::make_unique<network::LayeredTrainer<CpuBackend>>(config, data, seed, trial, 1, poll);
  if (initial_network != nullptr) trainer->write_state(*initial_network);
  if (first_layer != nullptr) trainer->set_blocked_layer(std::move(first_layer));
  return trainer;
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace learnsim::network {

std::unique_ptr<Trainer> make_layered_cpu_trainer(Isa isa, const TrainingConfig& config,
                                                  const TrainingData& data, std::uint64_t seed,
                                                  std::uint32_t trial, const NetworkState* network,
                                                  const PollCallback& poll,
                                                  std::unique_ptr<BlockedLayer> first_layer) {
  return LEARNSIM_FOR_ISA(isa, make_layered_trainer)(config, data, seed, trial, network, poll,
                                                     std::move(first_layer));
}

}  // namespace learnsim::network
#endif
