#include "host/models/linear/simulation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "host/models/linear/exact_kernel.h"
#include "host/models/linear/timeline.h"
#include "kernels/common/assert.h"
#include "kernels/linear/scale.h"
#include "kernels/simd/aligned.h"

namespace learnsim {
namespace {

// A window (the steps of one launch) is limited in duration, so that progress reports and Ctrl-C
// stay responsive, and in length, so that its table of StepParams stays small.
constexpr double kWindowSeconds = 0.1;
constexpr double kMaxStepParamsPerWindow = 1 << 21;

// Memory policies for a launch's arrays. upload() makes a host vector readable by the kernels, and
// download() does the reverse.
struct HostMemory {
  template <class T>
  using Array = AlignedVector<T>;
  using Values = std::vector<double>;

  template <class T>
  static std::span<const T> upload(const std::vector<T>& values) {
    return values;
  }
  template <class T>
  static std::span<const T> download(const Array<T>& array) {
    return array;
  }
};

struct GpuMemory {
  template <class T>
  using Array = gpu::Buffer<T>;
  using Values = gpu::Buffer<double>;

  template <class T>
  static Array<T> upload(const std::vector<T>& values) {
    return values.empty() ? Array<T>() : Array<T>(std::span(values));
  }
  template <class T>
  static std::vector<T> download(const Array<T>& array) {
    return array.download();
  }
};

// Returns a variant's parameters, except for the pointers.
template <class Real>
linear::VariantParams<Real> make_variant_params(const LinearProblem& problem) {
  linear::VariantParams<Real> params = {};
  // All entries of the initial weight error have the same variance, chosen so that the mean of Σ
  // λ_j q_j is 2 · initial_error. λ_j is the variance of input j, and q_j is the squared norm of
  // column j of the weight error.
  const double norm = std::frexp(std::sqrt(2 * problem.initial_error), &params.initial_exponent);
  const double variance_sum = problem.spectrum.empty()
                                  ? problem.input_count
                                  : std::reduce(problem.spectrum.begin(), problem.spectrum.end());
  params.initial_stddev = static_cast<Real>(norm / std::sqrt(problem.output_count * variance_sum));
  if (norm == 0) params.initial_exponent = linear::kMinExponent;

  params.noise_params.baseline_noise = static_cast<Real>(problem.baseline_noise);
  params.noise_params.has_teacher_noise = problem.teacher_noise > 0;
  params.noise_params.has_reward_noise = problem.reward_noise > 0;
  if (const Schedule& schedule = problem.schedule; schedule.follows_error) {
    params.initial_error = static_cast<Real>(norm * norm / 2);
    params.noise_params.feedback = {
        .weight = static_cast<Real>(1 / schedule.error_window),
        .sigma = static_cast<Real>(schedule.sigma / std::sqrt(problem.initial_error)),
        .reward_noise = problem.reward_noise,
        .reference_error = schedule.adapt_rate ? 0 : problem.initial_error};
  }
  return params;
}

template <class Real, class Memory>
class Simulation {
 public:
  Simulation(std::span<const LinearSetup* const> variants, const TrialRequest& trials,
             const Device& device)
      : variants_(variants),
        trials_(trials),
        device_(device),
        exact_kernel_(load_exact_kernel(*variants[0], device)),
        layout_(get_kernel_layout(*variants[0], device)),
        padded_trial_count_(round_up<std::size_t>(trials.count, layout_.trial_multiple)),
        state_(variants.size() * padded_trial_count_ * layout_.state_size),
        exponents_(variants.size() * padded_trial_count_),
        mean_errors_(variants.size() * padded_trial_count_),
        mean_error_residuals_(mean_errors_.size()) {}

  std::vector<Records> run(Progress& progress, std::int64_t max_window_length) {
    const std::vector<Real> stddevs = collect_input_stddevs();
    const auto uploaded_stddevs = Memory::upload(stddevs);
    const Real* next_stddevs = uploaded_stddevs.data();
    std::vector<typename Memory::Values> values;
    for (const LinearSetup* setup : variants_) {
      const std::size_t first = variant_params_.size() * padded_trial_count_;
      linear::VariantParams<Real>& params =
          variant_params_.emplace_back(make_variant_params<Real>(setup->problem));
      if (!setup->problem.spectrum.empty()) {
        params.noise_params.input_stddevs =
            std::exchange(next_stddevs, next_stddevs + linear::kMaxDimension);
      }
      params.state = state_.data() + first * layout_.state_size;
      params.exponents = exponents_.data() + first;
      params.mean_error = mean_errors_.data() + first;
      params.mean_error_residuals = mean_error_residuals_.data() + first;
      params.records = values.emplace_back(setup->record_steps.size() * trials_.count).data();
      timelines_.emplace_back(*setup);
    }

    const auto variant_count = static_cast<double>(variants_.size());
    // A wave is one set of trials that the device runs concurrently.
    const double wave_count =
        std::ceil(variant_count * padded_trial_count_ /
                  estimate_linear_workload(*variants_[0], device_).min_trial_count);
    const double step_count = std::min(kWindowSeconds / (layout_.seconds_per_step * wave_count),
                                       kMaxStepParamsPerWindow / variant_count);
    const auto window_length =
        static_cast<std::int64_t>(std::clamp<double>(step_count, 1, max_window_length));
    bool is_first_window = true;
    const StateTransfer transfer = [&](StateArchive& archive) {
      transfer_state(archive);
      for (auto& variant_values : values) archive.transfer(variant_values);
      is_first_window = false;
    };
    trials_.snapshotter->restore(transfer);
    for (; advance(window_length, is_first_window); is_first_window = false) {
      double completed_step_count = 0;
      for (const Timeline<Real>& timeline : timelines_) completed_step_count += timeline.get_step();
      trials_.snapshotter->offer(completed_step_count * trials_.count, transfer);
      progress.advance(static_cast<double>(step_params_.size() * trials_.count));
    }

    std::vector<Records> records;
    records.reserve(values.size());
    for (auto& variant_records : values)
      records.push_back({trials_.count, std::move(variant_records)});
    if (trials_.weight_trial_count > 0) add_weights(records);
    return records;
  }

 private:
  // The other members are constant, or are set for each window.
  void transfer_state(StateArchive& archive) {
    auto& [variants, trials, device, exact_kernel, layout, padded_trial_count, state, exponents,
           mean_errors, mean_error_residuals, timelines, variant_params, segments, step_params] =
        *this;
    archive.transfer_constant(layout.state_size);
    archive.transfer_constant(layout.trial_multiple);
    archive.transfer(state, exponents, mean_errors, mean_error_residuals);
    for (Timeline<Real>& timeline : timelines) timeline.transfer_state(archive);
  }

  std::vector<Real> collect_input_stddevs() const {
    std::vector<Real> stddevs;
    for (const LinearSetup* setup : variants_) {
      for (const double variance : setup->problem.spectrum) {
        stddevs.push_back(static_cast<Real>(std::sqrt(variance)));
      }
      stddevs.resize(round_up<std::size_t>(stddevs.size(), linear::kMaxDimension));
    }
    return stddevs;
  }

  // Launches the next window, of about `step_count` steps. Returns false if every variant had
  // already ended.
  bool advance(std::int64_t step_count, bool is_first_window) {
    segments_.clear();
    step_params_.clear();
    std::vector<std::pair<std::size_t, std::size_t>> offsets;
    for (std::size_t index = 0; index < variant_params_.size(); ++index) {
      offsets.emplace_back(segments_.size(), step_params_.size());
      timelines_[index].add_window(step_count, segments_, step_params_);
      variant_params_[index].segment_count =
          static_cast<int>(segments_.size() - offsets.back().first);
    }
    if (segments_.empty()) return false;
    const auto segments = Memory::upload(segments_);
    const auto step_params = Memory::upload(step_params_);
    for (std::size_t index = 0; index < variant_params_.size(); ++index) {
      variant_params_[index].segments = segments.data() + offsets[index].first;
      variant_params_[index].step_params = step_params.data() + offsets[index].second;
    }
    const auto uploaded_variant_params = Memory::upload(variant_params_);
    const linear::LaunchParams<Real> launch_params = {
        get_kernel_key(variants_[0]->problem),   trials_.seed,    trials_.first,
        static_cast<int>(trials_.count),         is_first_window, uploaded_variant_params.data(),
        static_cast<int>(variant_params_.size())};
    if (device_.gpu) {
      linear::advance_on_gpu(launch_params, exact_kernel_);
      gpu::synchronize();
    } else {
      linear::advance_on_cpu(launch_params, device_.isa);
    }
    return true;
  }

  void add_weights(std::vector<Records>& records) const {
    const auto& state = Memory::download(state_);
    const auto& exponents = Memory::download(exponents_);
    const LinearProblem& problem = variants_[0]->problem;
    for (std::size_t first = 0; Records& variant_records : records) {
      Array& array = variant_records.weights.emplace_back(make_empty_weight_array(problem));
      array.shape[0] = trials_.weight_trial_count;
      auto& entries = std::get<std::vector<double>>(array.values);
      entries.reserve(array.shape[0] * array.shape[1] * array.shape[2]);
      // The stored weight errors (student minus teacher) of this variant's trials.
      const Real* const weight_errors = &state[first * layout_.state_size];
      for (int trial = 0; std::cmp_less(trial, trials_.weight_trial_count); ++trial) {
        const int exponent = exponents[first + trial];
        for (int row = 0; row < problem.output_count; ++row) {
          for (int column = 0; column < problem.input_count; ++column) {
            const double stored = weight_errors[layout_.get_state_index(trial, row, column)];
            entries.push_back(exponent == linear::kDivergedExponent ? NAN
                                                                    : std::ldexp(stored, exponent));
          }
        }
      }
      first += padded_trial_count_;
    }
  }

  std::span<const LinearSetup* const> variants_;
  TrialRequest trials_;
  const Device& device_;
  const gpu::Module* exact_kernel_;
  linear::KernelLayout layout_;
  std::size_t padded_trial_count_;  // per variant
  typename Memory::template Array<Real> state_;
  typename Memory::template Array<int> exponents_;
  typename Memory::template Array<Real> mean_errors_;
  typename Memory::template Array<Real> mean_error_residuals_;
  std::vector<Timeline<Real>> timelines_;
  std::vector<linear::VariantParams<Real>> variant_params_;
  std::vector<linear::Segment> segments_;
  std::vector<linear::StepParams<Real>> step_params_;
};

template <class Body>
auto dispatch_precision(const LinearSetup& setup, const Body& body) {
  return setup.double_precision ? body(double{}) : body(float{});
}

}  // namespace

linear::KernelKey get_kernel_key(const LinearProblem& problem) {
  const auto flag_if = [](bool is_used, unsigned feature) { return is_used ? feature : 0; };
  return {problem.rule, problem.output_count, problem.input_count,
          flag_if(!problem.spectrum.empty(), linear::kInputSpectrum) |
              flag_if(problem.teacher_noise > 0, linear::kTeacherNoise) |
              flag_if(problem.baseline_noise > 0, linear::kBaselineNoise) |
              flag_if(problem.reward_noise > 0, linear::kRewardNoise) |
              flag_if(problem.schedule.follows_error, linear::kErrorFeedback)};
}

std::string describe_kernel(const LinearSetup& setup) {
  const auto [rule, output_count, input_count, noise_features] = get_kernel_key(setup.problem);
  return fmt::format("{} {} {} {} {}", rule, output_count, input_count, noise_features,
                     setup.double_precision);
}

linear::KernelLayout get_kernel_layout(const LinearSetup& setup, const Device& device) {
  const linear::KernelKey kernel_key = get_kernel_key(setup.problem);
  return dispatch_precision(setup, [&]<class Real>(Real) {
    return device.gpu ? linear::get_gpu_layout<Real>(kernel_key, load_exact_kernel(setup, device))
                      : linear::get_cpu_layout<Real>(kernel_key, device.isa);
  });
}

Workload estimate_linear_workload(const LinearSetup& setup, const Device& device) {
  const linear::KernelLayout layout = get_kernel_layout(setup, device);
  const std::size_t processor_count = device.gpu ? device.gpu->multiprocessor_count : 1;
  return {layout.resident_trial_count * processor_count,
          layout.seconds_per_step * static_cast<double>(setup.record_steps.back()),
          (layout.state_size + 2) * setup.get_real_bytes() + sizeof(int)};
}

Array make_empty_weight_array(const LinearProblem& problem) {
  return {"weight_error",
          {0, static_cast<std::size_t>(problem.output_count),
           static_cast<std::size_t>(problem.input_count)},
          std::vector<double>()};
}

std::vector<Records> simulate_linear(std::span<const LinearSetup* const> variants,
                                     const TrialRequest& trials, const Device& device,
                                     Progress& progress, std::int64_t max_window_length) {
  LEARNSIM_EXPECT(!variants.empty());
  LEARNSIM_EXPECT(max_window_length >= 1);
  return dispatch_precision(*variants[0], [&]<class Real>(Real) {
    return device.gpu ? Simulation<Real, GpuMemory>(variants, trials, device)
                            .run(progress, max_window_length)
                      : Simulation<Real, HostMemory>(variants, trials, device)
                            .run(progress, max_window_length);
  });
}

}  // namespace learnsim
