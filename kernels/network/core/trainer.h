// The host's interface to the network engines. training_config.h specifies what they compute.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/common/macros.h"
#include "kernels/common/state_archive.h"
#include "kernels/network/core/data.h"
#include "kernels/network/core/divergence.h"
#include "kernels/network/core/training_config.h"
#include "kernels/simd/isa.h"

namespace learnsim::network {

// The factor by which evaluation multiplies each hidden unit's output.
struct OutputScale {
  float factor;
  bool by_usage;  // if true, `factor` is 1 / (completed steps), and multiplies the usage count

  LEARNSIM_INLINE float get_factor(int usage_count) const {
    return by_usage ? factor * static_cast<float>(usage_count) : factor;
  }
};

// The complete state of one trial, in a canonical order that is the same for every engine and
// device. Hidden units are indexed consecutively across the layers.
struct NetworkState {
  // Each hidden layer as [input][unit], with its biases as one more input, and then the output
  // layer as [output][unit of the last hidden layer].
  std::vector<float> weights;
  std::vector<float> output_biases;
  std::vector<float> unit_values;
  std::vector<int> usage_counts;
  CusumDetector detector;
  // Those of the following arrays that the configuration uses, in this order: the optimizer's first
  // moment m and second moment v, and the penalty's importance Ω, consolidated weights θ* and path
  // integral ω (see training_config.h). Each has the layout of `weights` followed by
  // `output_biases`. Without momentum, sgd has no m.
  std::vector<std::vector<float>> parameter_state = {};
  OnlineScores online_scores = {};
};

// A class that is not in a task, and a task with no active outputs, score 0 and add no loss.
struct Scores {
  // [trial][task][class]: images whose target logit exceeds every other active logit
  std::vector<int> correct_counts;
  // [trial][task], summed over the images. A diverged trial's total is not finite.
  std::vector<double> loss_sums;
};

// Both arrays are [trial][unit].
struct UnitStates {
  std::vector<float> unit_values;
  std::vector<int> usage_counts;
};

// Called periodically during long computations. It may throw to cancel them, after which the
// trainer is unusable.
using PollCallback = std::function<void()>;

// Trains the networks of consecutive trials, starting from their initial weights. A `phase`
// parameter is an index into TrainingConfig::phases. A GPU trainer may run the same trials of
// several variants. "Trial" in its parameters and results then stands for [variant][trial].
class Trainer {
 public:
  // Splitting a sequence of steps into train() calls at multiples of this value does not change the
  // results. On the layered engine, any split gives the same results.
  static constexpr int kStepMultiple = 256;

  // An implicit constructor would be compiled for one instruction set and called from all of them.
  Trainer() = default;
  virtual ~Trainer() = default;

  virtual void train(int phase, std::uint32_t first_step, int step_count) = 0;
  // Call this between two phases. It does nothing if there is no penalty.
  virtual void consolidate(int /*phase*/, OutputScale /*scale*/) {}
  virtual Scores evaluate(int phase, OutputScale scale) = 0;
  // The same two functions with one scale per variant. A trainer of several variants overrides
  // them.
  virtual void consolidate_variants(int phase, std::span<const OutputScale> scales) {
    consolidate(phase, scales.front());
  }
  virtual Scores evaluate_variants(int phase, std::span<const OutputScale> scales) {
    return evaluate(phase, scales.front());
  }
  // Returns each trial's measurements after `step` steps, and resets its online scores. `scales`
  // has the evaluation scale of each variant.
  virtual std::vector<Measurements> measure(int phase, std::uint32_t step,
                                            std::span<const OutputScale> scales) = 0;

  virtual UnitStates get_unit_states() const = 0;
  virtual void snapshot_weights() = 0;
  // [trial][unit]: the squared distance of the unit's column of NetworkState::weights from its
  // value at the last snapshot_weights().
  virtual std::vector<float> get_squared_weight_changes() const = 0;
  // Returns each trial's detector, and resets its alarm count.
  virtual std::vector<CusumDetector> take_alarms() = 0;

  virtual NetworkState read_state(int trial) const = 0;
  // Saves or loads everything that later calls depend on, in this engine's own layout. A trainer
  // that loads must have been constructed with the same arguments as the one that saved.
  virtual void transfer_state(StateArchive& archive) = 0;

  // The hybrid and layered engines call `callback` before each batch, and the layered engine on the
  // CPU also within each GEMM.
  virtual void set_poll_callback(PollCallback callback) = 0;
};

// In order of preference. docs/architecture.md describes them.
enum class Engine { kFused, kHybrid, kLayered };

// Each returns the first engine that implements, on that device, all the features that `config`
// requires (features.h). They throw std::logic_error if there is none.
Engine select_cpu_engine(const TrainingConfig& config);
Engine select_gpu_engine(const TrainingConfig& config);

// The GPU memory that a configuration needs.
struct GpuFootprint {
  std::size_t bytes_per_trial;  // excluding the dataset
  int group_size;               // memory and time are spent in whole groups of this many trials
};
GpuFootprint get_gpu_footprint(const TrainingConfig& config);
// An upper bound on the memory that a GPU trainer allocates regardless of its trial count.
std::size_t estimate_fixed_gpu_bytes(const TrainingConfig& config, const TrainingData& data);

// The factories copy the configurations, and keep a reference to `data`. A CPU trainer runs one
// trial. If `network` is not null it starts from that state, which may have been read on another
// device.
std::unique_ptr<Trainer> make_cpu_trainer(
    Isa isa, const TrainingConfig& config, const TrainingData& data, std::uint64_t seed,
    std::uint32_t trial, const NetworkState* network = nullptr, const PollCallback& poll = [] {});

// Runs `trial_count` trials of each variant. Several variants must have one family (family.h).
std::unique_ptr<Trainer> make_gpu_trainer(std::span<const TrainingConfig> variants,
                                          const TrainingData& data, std::uint64_t seed,
                                          std::uint32_t first_trial, int trial_count);

inline std::unique_ptr<Trainer> make_gpu_trainer(const TrainingConfig& config,
                                                 const TrainingData& data, std::uint64_t seed,
                                                 std::uint32_t first_trial, int trial_count) {
  return make_gpu_trainer(std::span(&config, 1), data, seed, first_trial, trial_count);
}

}  // namespace learnsim::network
