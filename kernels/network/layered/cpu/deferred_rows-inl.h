// Defers the optimizer's steps for the first layer's rows whose pixels are 0 in the whole batch.
//
// Adam, momentum and the penalties change those rows too, and a pass over all of their state is
// limited by the bandwidth of the last-level cache. A deferred row instead takes all the steps that
// it lacks while it is in the L1 cache, just before it is read. Its arithmetic is the same.
#if defined(LEARNSIM_NETWORK_LAYERED_CPU_DEFERRED_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_LAYERED_CPU_DEFERRED_ROWS_INL_H
#undef LEARNSIM_NETWORK_LAYERED_CPU_DEFERRED_ROWS_INL_H
#else
#define LEARNSIM_NETWORK_LAYERED_CPU_DEFERRED_ROWS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/network/core/cpu_math-inl.h"
#include "kernels/network/layered/training_ops.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class DeferredRows {
 public:
  DeferredRows(const network::Layer& layer, const network::TrialArena& trial)
      : layer_(layer), trial_(trial), applied_step_counts_(layer.fan_in) {}

  // Appends a step. The caller has brought `updated_rows` up to date and applied the step to them.
  template <class Optimizer, class Summation>
  void append_step(const network::OptimizerStep<Optimizer, Summation>& op,
                   std::span<const int> updated_rows) {
    if (std::is_same_v<Optimizer, network::Adagrad> && op.weight_decay == 0 &&
        op.state_offsets.anchor == 0) {
      return;  // a zero gradient changes nothing
    }
    using Op = network::OptimizerStep<Optimizer, Summation>;
    if (!history_) history_ = std::make_unique<OpHistory<Op>>();
    static_cast<OpHistory<Op>&>(*history_).set_step(step_count_++, op, *trial_[op.rate]);
    for (const int row : updated_rows) applied_step_counts_[row] = step_count_;
    if (step_count_ == kMaxStepCount) flush();
  }

  bool has_deferred_steps() const { return step_count_ > 0; }

  void bring_up_to_date(std::span<const int> rows) {
    for (const int row : rows) bring_up_to_date(row);
  }

  void flush() {
    if (step_count_ == 0) return;
    for (int row = 0; row < layer_.fan_in; ++row) bring_up_to_date(row);
    std::ranges::fill(applied_step_counts_, 0);
    step_count_ = 0;
  }

 private:
  static constexpr int kMaxStepCount = 64;

  // The steps since the last flush. A trial's ops all have one type.
  class History {
   public:
    History() = default;
    virtual ~History() = default;
    virtual void apply_steps(int first_step, int end_step, const network::TrialArena& trial,
                             float* row, int unit_count) const = 0;
  };

  template <class Op>
  class OpHistory final : public History {
   public:
    OpHistory() = default;

    void set_step(int step, const Op& op, float rate) {
      ops_[step] = op;
      rates_[step] = rate;
    }

    void apply_steps(int first_step, int end_step, const network::TrialArena& trial, float* row,
                     int unit_count) const override {
      Floats max_abs_weight = {};
      for (int step = first_step; step < end_step; ++step) {
        Op op = ops_[step];
        op.state_offsets.path_integral = 0;  // a zero gradient adds nothing to it
        const float rate = rates_[step];
        for (int unit = 0; unit < unit_count; unit += kFloatLaneCount) {
          max_abs_weight = max_magnitude(
              max_abs_weight, op.template update_weights<Math>(rate, row + unit, Floats{}));
        }
      }
      ops_[first_step].template check_weights<Math>(trial, max_abs_weight);
    }

   private:
    Op ops_[kMaxStepCount] = {};
    float rates_[kMaxStepCount] = {};
  };

  void bring_up_to_date(int row) {
    int& applied_step_count = applied_step_counts_[row];
    if (applied_step_count == step_count_) return;
    history_->apply_steps(applied_step_count, step_count_, trial_,
                          trial_.get_element(layer_.weights, row), layer_.unit_count);
    applied_step_count = step_count_;
  }

  network::Layer layer_;
  network::TrialArena trial_;
  std::unique_ptr<History> history_;
  int step_count_ = 0;                    // in history_
  std::vector<int> applied_step_counts_;  // [row]
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
