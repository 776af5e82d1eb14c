// Test cases for the CPU's fused and hybrid engines, which train on one example per step.
// Both are blocked: their first layer makes one pass over its weights per block of 16 steps. The
// fused engine trains networks with one hidden layer, and the hybrid engine reuses its first layer
// in other networks.
#pragma once

#include <memory>

#include "host/execution/device.h"
#include "tests/support/training_test_case.h"

namespace learnsim {

inline constexpr network::Engine kBlockedEngines[] = {network::Engine::kFused,
                                                      network::Engine::kHybrid};

// The 90 pixels fill more than one chunk, and 45 steps are two blocks and a partial one. Each phase
// has a different rate.
inline TrainingTestCase make_online_case(network::Engine engine, float momentum = 0,
                                         float weight_decay = 0, bool is_standardized = false) {
  TrainingTestCase test_case = {.batch_size = 1, .rate = 0.02F, .step_count = 45};
  if (engine == network::Engine::kFused) {
    test_case.scenario = "none";
    test_case.hidden = {11};
    test_case.shuffled = false;
    test_case.base_config.uniform_biases = false;
  }
  network::TrainingConfig& config = test_case.base_config;
  config.inputs = {9, 10, 0, is_standardized ? 0.15F : 0, is_standardized ? 0.6F : 1};
  config.optimizer.momentum = momentum;
  config.optimizer.weight_decay = weight_decay;
  return test_case;
}

// The data and the configuration of a test case.
class OnlineNetwork {
 public:
  explicit OnlineNetwork(const TrainingTestCase& test_case)
      : sampler_(test_case.make_sampler(features_)),
        data_(sampler_.config.inputs.height * sampler_.config.inputs.width, sampler_.training,
              sampler_.evaluation) {}

  const network::TrainingConfig& get_config() const { return sampler_.config; }

  std::unique_ptr<network::Trainer> create_trainer(
      const Device& device, const network::NetworkState* state = nullptr) const {
    return network::make_cpu_trainer(device.isa, sampler_.config, data_, TrainingTestCase::kSeed,
                                     TrainingTestCase::kTrial, state);
  }

 private:
  TrainingTestCase::Features features_;
  reference::ReferenceSampler sampler_;
  network::TrainingData data_;
};

}  // namespace learnsim
