// The fused engine's CPU trainer, which trains one trial.
#if defined(LEARNSIM_NETWORK_CPU_TRAINER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_TRAINER_INL_H
#undef LEARNSIM_NETWORK_CPU_TRAINER_INL_H
#else
#define LEARNSIM_NETWORK_CPU_TRAINER_INL_H
#endif

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "kernels/network/core/cpu_gate-inl.h"
#include "kernels/network/fused/cpu/evaluation-inl.h"
#include "kernels/network/layered/factory.h"
#include "kernels/simd/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// The hidden layer is padded to a multiple of the SIMD width. Padding units have zero weights, and
// the gate (the dropout rule) always drops them.
class FusedCpuTrainer final : public network::Trainer {
 public:
  FusedCpuTrainer(Isa isa, const network::TrainingConfig& config, const network::TrainingData& data,
                  std::uint64_t seed, std::uint32_t trial,
                  const network::NetworkState* initial_network)
      : architecture_(make_architecture(config)),
        isa_(isa),
        config_(config),
        data_(data),
        seed_(seed),
        trial_(trial),
        padded_width_(round_up<int>(architecture_.unit_count, kFloatLaneCount)),
        input_layer_(config, padded_width_),
        output_layer_(architecture_.class_count, padded_width_, input_layer_.has_momentum()),
        gate_(architecture_.unit_count, padded_width_),
        evaluator_(architecture_, config.inputs, data, padded_width_),
        // A fan-in of 1 and a uniform of 1 give the largest initial weight.
        monitor_(config.optimizer, initial_network != nullptr
                                       ? network::kMaxWeight
                                       : config.initialization.compute_weight(1, 0, 1)),
        unit_values_(padded_width_),
        usage_counts_(padded_width_),
        outputs_(padded_width_),
        gated_outputs_(padded_width_),
        logits_(output_layer_.make_logits(1)) {
    initial_network != nullptr ? load_network(*initial_network)
                               : load_network(make_initial_network());
  }

  void train(int phase, std::uint32_t first_step, int step_count) override {
    const FlushDenormals flush;
    for (int steps_done = 0; steps_done < step_count; steps_done += kStepMultiple) {
      train_steps(config_.phases[phase], first_step + steps_done,
                  std::min(kStepMultiple, step_count - steps_done));
    }
  }

  network::Scores evaluate(int /*phase*/, network::OutputScale scale) override {
    if (monitor_.has_diverged()) return {std::vector<int>(architecture_.class_count), {INFINITY}};
    const FlushDenormals flush;
    return evaluator_.evaluate(input_layer_, output_layer_, usage_counts_.data(), scale, poll_);
  }

  // The layered engine measures the layers, on a copy of the network.
  std::vector<network::Measurements> measure(
      int phase, std::uint32_t step, std::span<const network::OutputScale> scales) override {
    network::Measurements measurements;
    if (config_.metrics.has_layer_measurements()) {
      const network::NetworkState state = read_state(0);
      measurements =
          network::make_layered_cpu_trainer(isa_, config_, data_, seed_, trial_, &state, poll_)
              ->measure(phase, step, scales)
              .front();
    }
    measurements.online_scores = std::exchange(online_scores_, {});
    measurements.has_diverged = monitor_.has_diverged();
    return {std::move(measurements)};
  }

  network::UnitStates get_unit_states() const override {
    return {{unit_values_.begin(), unit_values_.begin() + architecture_.unit_count},
            {usage_counts_.begin(), usage_counts_.begin() + architecture_.unit_count}};
  }

  void snapshot_weights() override { weight_snapshot_ = read_state(0).weights; }

  std::vector<float> get_squared_weight_changes() const override {
    const std::vector<float> weights = read_state(0).weights;
    std::vector<float> sums(architecture_.unit_count);
    for (std::size_t row = 0; row < weights.size(); row += sums.size()) {
      for (std::size_t unit = 0; unit < sums.size(); ++unit) {
        const float change = weights[row + unit] - weight_snapshot_[row + unit];
        sums[unit] += change * change;
      }
    }
    return sums;
  }

  std::vector<network::CusumDetector> take_alarms() override {
    const network::CusumDetector snapshot = detector_;
    detector_.alarm_count = 0;
    return {snapshot};
  }

  network::NetworkState read_state(int /*trial*/) const override {
    auto [unit_values, usage_counts] = get_unit_states();
    const std::ptrdiff_t weight_count = get_output_row_offset(architecture_.class_count);
    network::NetworkState network = {
        std::vector<float>(weight_count),
        {output_layer_.biases.begin(), output_layer_.biases.begin() + architecture_.class_count},
        std::move(unit_values),
        std::move(usage_counts),
        detector_};
    network.online_scores = online_scores_;
    float* const momenta =
        input_layer_.has_momentum()
            ? network.parameter_state.emplace_back(weight_count + architecture_.class_count).data()
            : nullptr;
    input_layer_.write_parameters(
        {network.weights.data(), momenta, architecture_.unit_count, architecture_.pixel_count});
    for (std::ptrdiff_t k = 0; k < architecture_.class_count; ++k) {
      std::copy_n(&output_layer_.weights[k * padded_width_], architecture_.unit_count,
                  &network.weights[get_output_row_offset(k)]);
      if (momenta == nullptr) continue;
      std::copy_n(&output_layer_.weight_momenta[k * padded_width_], architecture_.unit_count,
                  momenta + get_output_row_offset(k));
      momenta[weight_count + k] = output_layer_.bias_momenta[k];
    }
    return network;
  }

  // The gate keeps only its search's starting points, which do not affect the masks.
  void transfer_state(StateArchive& archive) override {
    auto& [poll_callback, architecture, isa, config, data, seed, trial, padded_width, input_layer,
           output_layer, gate, evaluator, detector, online_scores, monitor, unit_values,
           usage_counts, outputs, gated_outputs, logits, weight_snapshot] = *this;
    input_layer.transfer_state(archive);
    output_layer.transfer_state(archive);
    monitor.transfer_state(archive);
    archive.transfer(detector, online_scores, unit_values, usage_counts);
    archive.transfer_optional(weight_snapshot, get_output_row_offset(architecture.class_count));
  }

  void set_poll_callback(network::PollCallback callback) override { poll_ = std::move(callback); }

 private:
  Stream get_stream(StreamId stream_id) const { return {seed_, trial_, stream_id}; }

  // Returns the offset in NetworkState::weights of the weights of output `class_index`.
  std::ptrdiff_t get_output_row_offset(std::ptrdiff_t class_index) const {
    return (architecture_.pixel_count + 1 + class_index) * architecture_.unit_count;
  }

  network::NetworkState make_initial_network() const {
    const network::Architecture architecture = architecture_;
    const std::ptrdiff_t unit_count = architecture.unit_count;
    UniformGenerator uniforms(unit_count);
    network::NetworkState network = {
        std::vector<float>(architecture.get_row_count() * unit_count), {}, {}, {}, {}};
    for (int row = 0; row < architecture.get_row_count(); ++row) {
      const float* samples = uniforms.draw(get_stream(StreamId::kInitialWeights), row);
      for (std::ptrdiff_t unit = 0; unit < unit_count; ++unit) {
        network.weights[row * unit_count + unit] =
            architecture.compute_initial_weight(row, samples[unit]);
      }
    }
    const float* samples = uniforms.draw(get_stream(StreamId::kInitialValues), 0);
    network.unit_values.assign(samples, samples + unit_count);
    return network;
  }

  void load_network(const network::NetworkState& network) {
    const float* const momenta =
        network.parameter_state.empty() ? nullptr : network.parameter_state.front().data();
    LEARNSIM_EXPECT(momenta == nullptr || input_layer_.has_momentum());
    input_layer_.read_parameters(
        {network.weights.data(), momenta, architecture_.unit_count, architecture_.pixel_count});
    for (std::ptrdiff_t k = 0; k < architecture_.class_count; ++k) {
      std::copy_n(&network.weights[get_output_row_offset(k)], architecture_.unit_count,
                  &output_layer_.weights[k * padded_width_]);
      if (momenta == nullptr) continue;
      std::copy_n(momenta + get_output_row_offset(k), architecture_.unit_count,
                  &output_layer_.weight_momenta[k * padded_width_]);
      output_layer_.bias_momenta[k] = momenta[network.weights.size() + k];
    }
    std::ranges::copy(network.output_biases, output_layer_.biases.begin());
    std::ranges::copy(network.unit_values, unit_values_.begin());
    std::ranges::copy(network.usage_counts, usage_counts_.begin());
    detector_ = network.detector;
    online_scores_ = network.online_scores;
  }

  void train_steps(const network::Phase& phase, std::uint32_t first_step, int step_count) {
    network::PhaseParams phase_params = make_phase_params(phase);
    const std::span<const network::ExamplePool> pools = phase.pools;
    // Sample one extra block of examples, which the input layer prefetches.
    constexpr int kMaxDrawCount =
        round_up<int>(kStepMultiple + kStepsPerBlock, kPhiloxUnroll * kFloatLaneCount);
    const int draw_count = step_count + kStepsPerBlock;
    HWY_ALIGN std::uint32_t words[kWordsPerBlock * kMaxDrawCount];
    const auto make_counter = [&](int vector) HWY_ATTR {
      return philox::Counter{0U, trial_, static_cast<std::uint32_t>(StreamId::kExample),
                             make_lane_sequence(first_step + vector * kFloatLaneCount)};
    };
    generate_philox_rows(seed_, round_up(ceil_div<int>(draw_count, kFloatLaneCount), kPhiloxUnroll),
                         make_counter, words, kMaxDrawCount);
    const std::uint8_t* images[kMaxDrawCount];
    std::uint32_t examples[kMaxDrawCount];
    int labels[kMaxDrawCount];
    for (int step = 0; step < draw_count; ++step) {
      const network::SampledExample sampled_example =
          network::draw_example(pools.data(), pools.size(), words[step]);
      examples[step] = sampled_example.example;
      labels[step] = sampled_example.label;
    }
    // In a separate loop, the cache misses of these lookups overlap.
    for (int step = 0; step < draw_count; ++step) {
      images[step] =
          &data_.training
               .bytes[std::size_t{data_.training.order[examples[step]]} * data_.pixel_count];
    }

    for (int first = 0; first < step_count; first += kStepsPerBlock) {
      const int block_step_count = std::min(kStepsPerBlock, step_count - first);
      input_layer_.start_block(images + first, block_step_count, images + first + block_step_count);
      for (int t = 0; t < block_step_count; ++t) {
        const std::uint32_t step = first_step + first + t;
        phase_params.rate = phase.rate * phase.rate_schedule.get_factor(step - phase.start_step);
        train_step(phase_params, step, t, labels[first + t]);
      }
    }
    input_layer_.flush();
  }

  void train_step(const network::PhaseParams& phase_params, std::uint32_t step, int step_in_block,
                  int label) {
    // This row holds the hidden pre-activations, and is overwritten with the hidden deltas. In
    // vanilla SGD those are multiplied by −rate (c_t in fused/architecture.h).
    float* const hidden_row = input_layer_.compute_preactivations(step_in_block);
    const std::ptrdiff_t width = padded_width_;
    float* const unit_values = unit_values_.data();
    float* const outputs = outputs_.data();
    float* const gated_outputs = gated_outputs_.data();
    int* const usage_counts = usage_counts_.data();
    const float* keep_mask = nullptr;
    network::Gates::visit(phase_params.gate, [&]<class Gate>(Gate) HWY_ATTR {
      keep_mask = gate_.compute_mask<Gate>(phase_params.gate_settings, get_stream(StreamId::kGate),
                                           step, unit_values, usage_counts);
    });
    network::Activations::visit(architecture_.activation, [&]<class Activation>(
                                                              Activation) HWY_ATTR {
      for (std::ptrdiff_t unit_offset = 0; unit_offset < width; unit_offset += kFloatLaneCount) {
        const Floats output =
            Activation::template compute_output<Math>(load_floats(hidden_row + unit_offset));
        store_floats(output, outputs + unit_offset);
        store_floats(output * load_floats(keep_mask + unit_offset), gated_outputs + unit_offset);
      }
    });

    output_layer_.forward(gated_outputs, logits_.data());
    network::TrainingSignal signal = {};
    network::Losses::visit(architecture_.loss, [&]<class Loss>(Loss) HWY_ATTR {
      if (config_.metrics.has_online_scores()) add_online_scores<Loss>(label);
      signal = output_layer_.compute_deltas<Loss>(logits_.data(), label);
    });
    const float rate =
        phase_params.rate * detector_.observe(signal.error_norm, step, architecture_.detector);
    const bool is_vanilla_sgd = input_layer_.is_vanilla_sgd();
    is_vanilla_sgd
        ? output_layer_.backward(gated_outputs, rate, hidden_row)
        : output_layer_.backward(gated_outputs, input_layer_.make_sgd_step(rate), hidden_row);

    auto max_delta = splat(0.0F);
    auto max_output = splat(1.0F);
    network::Activations::visit(architecture_.activation, [&]<class Activation>(
                                                              Activation) HWY_ATTR {
      const network::ValueSettings settings = architecture_.value_settings;
      const float credit = signal.credit;
      for (std::ptrdiff_t unit_offset = 0; unit_offset < width; unit_offset += kFloatLaneCount) {
        const Floats output = load_floats(outputs + unit_offset);
        const Floats is_kept = load_floats(keep_mask + unit_offset);
        const Floats delta = load_floats(hidden_row + unit_offset) * is_kept *
                             Activation::template compute_derivative<Math>(output);
        store_floats(delta, hidden_row + unit_offset);
        max_delta = hn::Max(max_delta, hn::Abs(Vec<float>{delta}));
        max_output = hn::Max(max_output, hn::Abs(Vec<float>{output}));
        store_floats(network::compute_next_value<Math>(load_floats(unit_values + unit_offset),
                                                       output, is_kept, credit, settings),
                     unit_values + unit_offset);
        Math::add_to_counts(is_kept, usage_counts + unit_offset);
      }
    });
    input_layer_.finish_step(step_in_block, rate);

    // No output's delta (∂loss/∂logit) exceeds 1 in magnitude. In vanilla SGD, max_gradient
    // includes the rate.
    const float max_gradient = hn::GetLane(
        hn::MaxOfLanes(Tag<float>(), hn::Max(max_delta * splat(input_layer_.get_max_input()),
                                             max_output * splat(is_vanilla_sgd ? rate : 1))));
    monitor_.check_step(max_gradient, is_vanilla_sgd ? 1 : rate, [&]() HWY_ATTR {
      MaxMagnitudes magnitudes = input_layer_.find_max_magnitudes(step_in_block + 1);
      output_layer_.include_magnitudes(magnitudes);
      return magnitudes;
    });
  }

  template <class Loss>
  HWY_NOINLINE void add_online_scores(int label) {
    const auto [target_logit, max_other_logit, terms] =
        output_layer_.compute_loss_terms<Loss>(logits_.data(), label);
    online_scores_.add_example(target_logit > max_other_logit,
                               network::compute_loss<Loss>(terms, target_logit, max_other_logit));
  }

  network::PollCallback poll_ = [] {};
  network::Architecture architecture_;
  Isa isa_;
  network::TrainingConfig config_;
  const network::TrainingData& data_;
  std::uint64_t seed_;
  std::uint32_t trial_;
  int padded_width_;
  InputLayer input_layer_;
  OutputLayer output_layer_;
  CpuGate gate_;
  Evaluator evaluator_;
  network::CusumDetector detector_;
  network::OnlineScores online_scores_;
  DivergenceMonitor monitor_;
  // [unit]: the unit values of core/unit_values.h.
  AlignedVector<float> unit_values_;
  // [unit]: the number of steps at which the gate kept the unit.
  AlignedVector<int> usage_counts_;
  AlignedVector<float> outputs_;        // hidden outputs before the gate
  AlignedVector<float> gated_outputs_;  // hidden outputs after the gate
  AlignedVector<float> logits_;
  std::vector<float> weight_snapshot_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
