// Adapts the fused engine's first layer to the interface through which the layered engine drives
// it.
// The fused engine is specialized for one hidden layer, and the layered engine handles any network.
// A blocked layer makes one pass over its weights per block of consecutive steps.
#if defined(LEARNSIM_NETWORK_CPU_BLOCKED_LAYER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_CPU_BLOCKED_LAYER_INL_H
#undef LEARNSIM_NETWORK_CPU_BLOCKED_LAYER_INL_H
#else
#define LEARNSIM_NETWORK_CPU_BLOCKED_LAYER_INL_H
#endif

#include "kernels/network/fused/cpu/input_layer-inl.h"
#include "kernels/network/layered/cpu/blocked_layer.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class BlockedInputLayer final : public network::BlockedLayer {
 public:
  explicit BlockedInputLayer(const network::TrainingConfig& config)
      : padded_width_(round_up<int>(config.hidden_widths.front(), kFloatLaneCount)),
        layer_(config, padded_width_),
        monitor_(config.optimizer, network::kMaxWeight) {}

  void read_parameters(const network::LayerParameters<const float>& source) override {
    layer_.read_parameters(source);
  }
  void write_parameters(const network::LayerParameters<float>& destination) const override {
    layer_.write_parameters(destination);
  }

  void transfer_state(StateArchive& archive) override {
    auto& [padded_width, layer, monitor, step_in_block, step_row] = *this;
    layer.transfer_state(archive);
    monitor.transfer_state(archive);
  }

  void start_block(const std::uint8_t* const* images, int step_count,
                   const std::uint8_t* const* next_images) override {
    layer_.start_block(images, step_count, next_images);
    step_in_block_ = 0;
  }
  void flush() override { layer_.flush(); }

  void compute_preactivations(float* destination) override {
    float* const row = step_row_ = layer_.compute_preactivations(step_in_block_);
    for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end; unit += kFloatLaneCount)
      store_floats(load_floats(row + unit), destination + unit);
  }

  bool update(const float* deltas, float rate) override {
    const float factor = layer_.is_vanilla_sgd() ? -rate : 1;
    float* const row = step_row_;
    Floats max_delta = {};
    for (std::ptrdiff_t unit = 0, end = padded_width_; unit < end; unit += kFloatLaneCount) {
      const Floats delta = load_floats(deltas + unit);
      max_delta = max_magnitude(max_delta, delta);
      store_floats(factor * delta, row + unit);
    }
    layer_.finish_step(step_in_block_++, rate);
    monitor_.check_step(reduce_max_magnitude(max_delta) * layer_.get_max_input(), rate,
                        [&]() HWY_ATTR { return layer_.find_max_magnitudes(step_in_block_); });
    return monitor_.has_diverged();
  }

 private:
  int padded_width_;
  InputLayer layer_;
  DivergenceMonitor monitor_;
  int step_in_block_ = 0;
  float* step_row_ = nullptr;  // the result of InputLayer::compute_preactivations() for this step
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
