// The complete specification of how a variant trains its networks. Steps t, phases, tasks and
// layers are indexed from 0. "Uniform j of a stream at a step" is defined in
// kernels/random/stream.h, as are the stream ids. A "shuffle" is a pseudorandom permutation
// (Shuffle), keyed by a stream at a step. Below, a is a unit's pre-activation and f is the
// activation function. Step t has these parts:
//  1. A batch is drawn (Phase), and replayed examples are appended to it (ReplaySettings).
//  2. In each hidden layer, the gate (the dropout rule) selects the units to keep for the whole
//     batch. Unit j of layer l uses uniform j of layer l's kGate stream at step t, or at step 0 if
//     the noise is frozen. A gate that depends only on fresh noise selects per example instead.
//     Then unit j of example b in a layer of H units uses uniform 4⌈H/4⌉ b + j, and part 6 uses
//     example 0's mask.
//  3. Each example runs forward. A unit outputs f(a) if both the gate and the example's context
//     mask (TrainingConfig::context_unit_counts) keep it, and otherwise 0. The loss covers only
//     the active outputs, as if the others did not exist.
//  4. The gradient estimator (layered/estimators.h) computes each example's deltas δ = ∂loss/∂a.
//     They belong to that example's loss, and are not divided by the batch size.
//  5. The change detector (CusumDetector) observes the batch mean of E, the Euclidean distance
//     between the active outputs and the target, and returns a factor that multiplies this step's
//     learning rate.
//  6. Each unit's value (unit_values.h) moves towards the batch mean of |h| Σ|δ| / E, where δ is
//     the next layer's, and the term is 0 if E is 0. Here h is f(a), or 0 if the context mask
//     disables the unit. The usage count of each unit that the gate kept is incremented.
//  7. The optimizer updates every weight and bias θ, with the gradient
//       (the batch mean of δ × its input) + (the penalty's gradient) + weight_decay × θ.
//     This includes the weights of dropped units and inactive outputs, whose first term is 0.
//     Weight perturbation has its own first term.
//
// Feedback alignment computes a hidden layer's δ as f′(a) ⊙ (B δ′), where δ′ is the next layer's,
// or in its direct form the output layer's. In hidden layer l, B's entry for element k of δ′ and
// unit j comes from uniform j of that layer's kFeedbackWeights stream at step k. It is distributed
// like an initial weight with a scale of 1, with the layer's units as the fan-in and δ′ as the
// fan-out.
#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "kernels/network/core/data.h"
#include "kernels/network/core/detector.h"
#include "kernels/network/core/dropout/gate.h"
#include "kernels/network/core/initialization.h"
#include "kernels/network/core/input_config.h"
#include "kernels/network/core/measurements.h"
#include "kernels/network/core/rate_schedule.h"
#include "kernels/network/core/sampling.h"
#include "kernels/network/core/unit_values.h"

namespace learnsim::network {

inline constexpr int kMaxHiddenLayerCount = 8;
inline constexpr int kMaxLayerWidth = 4096;
inline constexpr int kMaxBatchSize = 4096;  // applies separately to the replayed examples

inline constexpr int kNotInTask = -1;

struct Task {
  std::vector<int> targets;  // [class]: the index of its output, or kNotInTask
  // If true, input i is the padded pixel s(i), where s is the shuffle of kPixelOrder with the
  // task's index as the step. Otherwise it is padded pixel i.
  bool permuted = false;
};

// The half-open range of output indices [first, end).
struct OutputRange {
  int first = 0;
  int end = 0;
};

struct Phase {
  std::uint32_t start_step = 0;
  // The learning rate.
  float rate = 0;
  int gate = 0;                             // an index into Gates
  std::vector<GateSettings> gate_settings;  // [hidden layer]
  std::vector<ExamplePool> pools;           // not empty; under 2³¹ examples in total

  // [task]: the outputs that are active for its examples during this phase, in training and in
  // evaluation: the task's own head, a shared head, or all outputs seen so far. The range either
  // contains all the task's targets or is empty. A task with an empty range is not evaluated, and
  // must not be drawn or replayed. Without MetricSettings::evaluation the list may be empty, and
  // all outputs are then active for every task.
  std::vector<OutputRange> active_outputs;

  // If `shuffled` is false, example b of step t is draw_example() of word b of kExample at step t.
  // If it is true, an epoch over n examples has ⌈n / batch_size⌉ steps, of which the last may have
  // a smaller batch, and the first epoch begins at start_step. Example b of an epoch's step k has
  // the sample index s(k × batch_size + b), where s is the shuffle of kEpoch at the epoch's first
  // step.
  int batch_size = 1;
  bool shuffled = false;

  RateSchedule rate_schedule = {};  // multiplies `rate`, and counts its steps from start_step
};

// As in PyTorch, with gradient g. The state (m and v) starts at 0 and persists across phases:
//   sgd      m = momentum m + g;   θ −= rate m
//   adam     m = β₁ m + (1 − β₁) g;   v = β₂ v + (1 − β₂) g²;
//            θ −= rate (m / (1 − β₁^(t+1))) / (√(v / (1 − β₂^(t+1))) + ε)
//   adagrad  v += g²;   θ −= rate g / (√v + ε)
// The output heads of all tasks form one layer, so they share Adam's step count t.
struct OptimizerSettings {
  int kind = 0;  // an index into Optimizers
  float momentum = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  float epsilon = 1e-8F;  // PyTorch's default for adagrad is 1e-10
  float weight_decay = 0;
};

// The settings of node perturbation. Each example runs a second time, with the same masks, and with
// σ z added to the pre-activation a of every hidden unit and output, where z is standard normal
// noise. Then
//   δ = z (perturbed loss − loss) / σ
// for the unmasked units and the active outputs, and 0 for the rest. Part 7 multiplies δ by the
// unperturbed inputs, so with sgd ΔW = −η (difference of losses) ξ xᵀ, where ξ = σ z and x is the
// layer's input. Phase::rate is then the effective learning rate ησ².
//
// In layer l of H units, z for unit j of example b is normal 4⌈H/4⌉ b + j of that layer's
// kPerturbation stream at step t. All the outputs, active or not, form the layer after the last
// hidden layer. The difference itself is propagated through the layers, to avoid cancellation.
//
// Weight perturbation adds σ Z to every weight and bias instead, with one Z for the whole batch.
// The first term of part 7 is Z times the batch mean of (perturbed loss − loss) / σ. Row i of a
// layer's Z is the noise that node perturbation would draw for example i, and the biases are the
// last row. Part 6 uses the δ above, with Zᵀx as z, where x is the layer's perturbed input.
struct PerturbationSettings {
  double sigma = 0;              // σ₀; 0 unless the estimator uses perturbation
  double decay_time = INFINITY;  // T, in σ(t)² = σ₀² e^(−t/T)
  bool adapt_rate = true;        // if false, the rate is multiplied by e^(−t/T)
};

// In phase p > 0, `batch_size` examples from a replay memory are appended to every batch. For each
// phase q < p in order, the memory holds the sample indices s(0) to s(m − 1), where s is the
// shuffle of kMemory at step q, and m is the smaller of ⌊capacity / p⌋ and phase q's example count.
// The examples stored for an earlier phase are therefore a subset of those stored before. Replayed
// example j is the entry given by draw_index() of word j of kReplay at step t.
struct ReplaySettings {
  std::uint32_t capacity = 0;  // 0, or at least the phase count minus 1
  int batch_size = 0;
};

// A quadratic penalty on the distance from θ*, the weights at the last Trainer::consolidate(),
// weighted by their importance Ω. Initially Ω is 0 and θ* is the initial weights.
//
// Online elastic weight consolidation (EWC): the penalty is ½ strength Σ Ω (θ − θ*)². Consolidation
// sets Ω = decay Ω + F, where F is the empirical Fisher information: the mean of (∂loss/∂θ)² over
// single examples with their true targets, by backpropagation through the network in evaluation
// mode. The examples have the sample indices s(0) to s(sample_count − 1), or are all the phase's if
// it has fewer; s is the shuffle of kFisher with the phase's index as the step.
//
// Synaptic intelligence (SI): the penalty is strength Σ Ω (θ − θ*)². Each step adds −g Δθ to the
// path integral ω, where g is the first term of the gradient in part 7. Consolidation adds
// max(ω, 0) / ((θ − θ*)² + damping) to Ω, and resets ω to 0.
struct PenaltySettings {
  enum class Kind { kNone, kEwc, kSi };

  Kind kind = Kind::kNone;
  float strength = 0;
  float decay = 1;
  std::uint32_t sample_count = 0;
  float damping = 0;
};

// An initial weight is 2u − 1 times its bound (InitializationSettings). In a hidden layer with
// fan-in F, u is uniform j of that layer's kInitialWeights stream: at step i for the weight from
// input i to unit j, and at step F for the bias. In the last hidden layer, step F + 1 + k gives the
// weight from unit j to output k. The bias of output k uses uniform k of kInitialOutputBiases at
// step 0. The initial value of unit j is uniform j of its layer's kInitialValues stream at step 0.
struct TrainingConfig {
  InputConfig inputs;
  std::vector<int> hidden_widths;  // [hidden layer]: its unit count
  int output_count = 0;
  int activation = 0;             // an index into Activations
  int loss = 0;                   // an index into Losses
  bool uniform_biases = false;    // if false, biases are initialized to 0
  bool tensor_cores = false;      // whether a GPU may use TF32 in large GEMMs
  bool compensated_sums = false;  // Kahan summation of θ, v, ω and the units' values
  ValueSettings value_settings;
  DetectorSettings detector = {};
  OptimizerSettings optimizer;
  int estimator = 0;  // an index into Estimators
  PerturbationSettings perturbation;
  ReplaySettings replay;
  PenaltySettings penalty;

  // Context-dependent gating: empty, or for each hidden layer the number of units that a task
  // enables, in training and in evaluation, with no rescaling. The enabled units are those with the
  // lowest uniforms of the layer's kContext stream, with the task's index as the step. Ties are
  // broken by unit index.
  std::vector<int> context_unit_counts;

  std::vector<Task> tasks;  // at least one
  std::vector<Phase> phases;

  InitializationSettings initialization = {};
  MetricSettings metrics = {};
  // If true, `loss` is ignored. The outputs are linear, and the loss is ½ Σ (output − target)² with
  // the targets of ExampleSet::targets. E is at most 512 (kErrorScale).
  bool regression = false;
  // 0, or the number of classes that have examples, of which each must have equally many within
  // each ExampleSet. The i-th of those classes then has the images of the s(i)-th, where s is the
  // shuffle of kClassOrder at step 0.
  int shuffled_class_count = 0;

  int get_hidden_unit_count() const {
    return std::accumulate(hidden_widths.begin(), hidden_widths.end(), 0);
  }
};

}  // namespace learnsim::network
