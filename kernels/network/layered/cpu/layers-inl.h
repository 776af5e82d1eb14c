// A layer's forward, input-gradient and weight-gradient products, for the layered engine's CPU back
// end.
//
// Images are kept as bytes. Each byte represents its input minus c, the input of a zero pixel, so
// the images remain sparse after normalization. The remainder has rank one: c Σ_i W_ij is added to
// every example's sums, and c Σ_b δ_bj to every input's gradient, where W_ij is the weight from
// input i to unit j, and δ_bj is ∂loss/∂(pre-activation) of unit j for example b. Real-valued
// features are stored in Layer::inputs instead, and the first layer is then handled like any other.
#if defined(LEARNSIM_NETWORK_LAYERED_CPU_LAYERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEARNSIM_NETWORK_LAYERED_CPU_LAYERS_INL_H
#undef LEARNSIM_NETWORK_LAYERED_CPU_LAYERS_INL_H
#else
#define LEARNSIM_NETWORK_LAYERED_CPU_LAYERS_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/network/layered/backend.h"
#include "kernels/network/layered/cpu/deferred_rows-inl.h"
#include "kernels/network/layered/cpu/input_batch-inl.h"
#include "kernels/network/layered/cpu/products-inl.h"
#include "kernels/simd/aligned.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

class CpuLayers {
 public:
  CpuLayers(const network::ArenaLayout& layout, const network::TrialArena& trial,
            const network::PollCallback& poll)
      : poll_(poll),
        trial_(trial),
        caches_weight_totals_(!layout.has_first_layer_access),
        multiplier_(layout.max_row_count),
        input_batch_(layout, trial) {
    std::ptrdiff_t max_stride = 0;
    for (const network::Layer& layer : layout.layers)
      max_stride = std::max(max_stride, layer.weights.stride);
    transposed_.resize(kChunkSize * max_stride);
    gradient_.resize(kChunkSize * max_stride);
    gradient_offsets_.resize(max_stride);
    active_units_.resize(max_stride + network::kFloatsPerCacheLine);
    if (!layout.has_first_layer_access) deferred_rows_.emplace(layout.layers.front(), trial);
  }

  HWY_NOINLINE void load(const network::InputLoadParams& input_params, int row_count) {
    real_valued_ = input_params.inputs.real_valued;
    if (real_valued_) return input_batch_.load_values(input_params, row_count);
    if (input_params.normalization != normalization_) {
      normalization_ = input_params.normalization;
      for (int byte = 1; byte <= network::kMaxPixelValue; ++byte) {
        multiplier_.byte_values[byte] =
            normalization_.apply(static_cast<float>(byte)) - normalization_.apply(0);
      }
    }
    input_batch_.load_bytes(input_params, row_count);
  }

  // update() may defer steps (DeferredRows). Call this before anything but multiply() and update()
  // accesses the first layer's weights.
  void flush_deferred_rows() {
    if (deferred_rows_) deferred_rows_->flush();
  }

  // Returns the padded and permuted bytes of a row from the last load().
  const std::uint8_t* get_image(int row) const { return input_batch_.get_image(row); }

  // Call this after changing the first layer's weights other than by update().
  void invalidate_weight_totals() { weight_totals_.clear(); }

  // Each load() sets the images and their format, no row is deferred between calls of train(),
  // and the other buffers are scratch.
  void transfer_state(StateArchive& archive, std::ptrdiff_t first_layer_stride) {
    auto& [poll, trial, caches_weight_totals, multiplier, input_batch, real_valued, normalization,
           weight_totals, gradient_offsets, transposed, gradient, active_units, deferred_rows] =
        *this;
    archive.transfer_optional(weight_totals, first_layer_stride);
  }

  HWY_NOINLINE void multiply(const network::LayerGemm& gemm, const network::ArenaMatrix& from,
                             const network::ArenaMatrix& to) {
    const network::Layer& layer = gemm.layer;
    const MatrixView weights = get_matrix_view(layer.weights);
    const MatrixView sums = get_matrix_view(to);
    if (reads_bytes(layer)) {
      if (deferred_rows_ && deferred_rows_->has_deferred_steps())
        deferred_rows_->bring_up_to_date(input_batch_.find_nonzero_inputs(gemm));
      initialize_sums(layer, sums, gemm.row_count);
    } else {
      clear_matrix(sums, gemm.row_count, layer.unit_count);
    }
    const int inner_dimension = get_inner_dimension(layer);
    for (int first = 0; first < inner_dimension; first += kChunkSize) {
      poll_();
      const int term_count = std::min(kChunkSize, inner_dimension - first);
      const auto add_product = [&]<class Element>(const Element* inputs,
                                                  std::ptrdiff_t stride) HWY_ATTR {
        multiplier_.add_product<Element>({gemm.row_count, term_count, layer.unit_count,
                                          inputs + first, stride, 1, weights.skip_rows(first), 1,
                                          sums});
      };
      reads_bytes(layer) ? add_product(get_image(0), input_batch_.get_image_stride())
                         : add_product(trial_.get_element(from, 0), from.stride);
    }
  }

  // With fewer than kMinRowsToTranspose examples, transposing the weights costs more than it saves.
  HWY_NOINLINE void backward_data(const network::LayerGemm& gemm,
                                  const network::Layer& previous_layer) {
    const network::Layer& layer = gemm.layer;
    const MatrixView weights = get_matrix_view(layer.weights);
    const MatrixView sums = get_matrix_view(previous_layer.pre_activations);
    clear_matrix(sums, gemm.row_count, previous_layer.unit_count);
    if (gemm.row_count < kMinRowsToTranspose) {
      for (int row = 0; row < gemm.row_count; ++row) {
        // The masked derivatives of the previous layer's activation function.
        const float* derivatives = trial_.get_element(previous_layer.deltas, row);
        int* end = active_units_.data();
        for (int unit = 0; unit < previous_layer.unit_count; ++unit) {
          *end = unit;
          end += derivatives[unit] != 0 ? 1 : 0;
        }
        compute_row_dot_products(weights, layer.unit_count, trial_.get_element(layer.deltas, row),
                                 active_units_.data(), end - active_units_.data(), sums[row]);
      }
      return;
    }
    const MatrixView chunk = {transposed_.data(), sums.stride};
    for (int first = 0; first < layer.unit_count; first += kChunkSize) {
      poll_();
      const int term_count = std::min(kChunkSize, layer.unit_count - first);
      transpose_matrix({weights.data + first, weights.stride}, layer.bias_index, term_count, chunk);
      multiplier_.add_product<float>({gemm.row_count, term_count, previous_layer.unit_count,
                                      trial_.get_element(layer.deltas, 0, first),
                                      layer.deltas.stride, 1, chunk, 1, sums});
    }
  }

  // Computes the gradient for kChunkSize inputs at a time, and passes it to the update op (a
  // per-weight function; see layered/backend.h) while it is still in the cache.
  template <class Op>
  HWY_NOINLINE void update(const network::LayerGemm& gemm, const Op& op_argument) {
    const network::Layer& layer = gemm.layer;
    const Op op = op_argument;
    const network::TrialArena trial = trial_;
    const MatrixView weights = get_matrix_view(layer.weights);
    const int unit_count = layer.unit_count;
    const float zero_pixel_input = reads_bytes(layer) ? normalization_.apply(0) : 0;
    float* const gradient_offsets = gradient_offsets_.data();
    float* const totals = weight_totals_.data();
    if (reads_bytes(layer)) {
      sum_columns(get_matrix_view(layer.deltas), gemm.row_count, unit_count, gradient_offsets);
      for (std::ptrdiff_t index = 0; index < unit_count; index += kFloatLaneCount) {
        op.template run<Math>(trial, weights[layer.bias_index] + index,
                              load_floats(gradient_offsets + index));
        store_floats(zero_pixel_input * load_floats(gradient_offsets + index),
                     gradient_offsets + index);
      }
      if (zero_pixel_input != 0) std::ranges::fill(weight_totals_, 0);
    }

    if constexpr (requires { op.state_offsets.anchor; }) {
      if (reads_bytes(layer) && zero_pixel_input == 0 && deferred_rows_ && !is_vanilla_sgd(op)) {
        if (gemm.row_count <= kMaxRowsToDefer) return update_nonzero_rows(gemm, op);
        deferred_rows_->flush();
      }
    }

    for (int first = 0; first < get_inner_dimension(layer); first += kChunkSize) {
      poll_();
      const MatrixView chunk = weights.skip_rows(first);
      const int inputs = std::min(kChunkSize, get_inner_dimension(layer) - first);
      const auto for_each_vector = [&](const auto& body) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        for (std::ptrdiff_t row = 0; row < inputs * chunk.stride; row += chunk.stride) {
          for (std::ptrdiff_t index = 0; index < unit_count; index += kFloatLaneCount)
            body(row + index, index);
        }
      };
      if constexpr (requires { op.is_vanilla_sgd(); }) {
        if (op.is_vanilla_sgd()) {
          const float factor = op.get_sgd_factor(trial);
          add_gradient(gemm, first, factor, chunk);
          if (zero_pixel_input == 0) continue;
          for_each_vector([&](std::ptrdiff_t index, std::ptrdiff_t unit)
                              HWY_ATTR LEARNSIM_INLINE_LAMBDA {
                                const Floats weight = load_floats(chunk.data + index) +
                                                      factor * load_floats(gradient_offsets + unit);
                                store_floats(weight, chunk.data + index);
                                store_floats(load_floats(totals + unit) + weight, totals + unit);
                              });
          continue;
        }
      }
      float* const sums = gradient_.data();
      const bool has_offset = zero_pixel_input != 0;
      constexpr bool kUpdatesWeights = requires { op.is_vanilla_sgd(); };
      // Checked once per chunk, because a branch per vector is slower.
      Floats max_abs_weight = {};
      add_gradient(gemm, first, 1, {sums, chunk.stride});
      for_each_vector([&](std::ptrdiff_t index,
                          std::ptrdiff_t unit) HWY_ATTR LEARNSIM_INLINE_LAMBDA {
        const Floats sum = load_floats(sums + index);
        store_floats(Floats{}, sums + index);
        const Floats total = has_offset ? sum + load_floats(gradient_offsets + unit) : sum;
        if constexpr (kUpdatesWeights) {
          max_abs_weight = max_magnitude(
              max_abs_weight,
              op.template update_weights<Math>(*trial[op.rate], chunk.data + index, total));
        } else {
          op.template run<Math>(trial, chunk.data + index, total);
        }
        if (has_offset)
          store_floats(load_floats(totals + unit) + load_floats(chunk.data + index), totals + unit);
      });
      if constexpr (kUpdatesWeights) op.template check_weights<Math>(trial, max_abs_weight);
    }
    if constexpr (requires { op.is_vanilla_sgd(); }) {
      if (op.is_vanilla_sgd()) check_sgd_step(gemm, op);
    }
  }

 private:
  static constexpr int kChunkSize = BlockMultiplier::kChunkSize;
  static constexpr int kMinRowsToTranspose = 12;
  static constexpr int kMaxRowsToDefer = 16;  // in a larger batch, few pixels are always 0

  bool reads_bytes(const network::Layer& layer) const { return layer.index == 0 && !real_valued_; }

  template <class Op>
  static bool is_vanilla_sgd(const Op& op) {
    if constexpr (requires { op.is_vanilla_sgd(); }) return op.is_vanilla_sgd();
    return false;
  }

  // Updates the first layer's rows whose gradient may be nonzero, and defers the others.
  template <class Op>
  HWY_NOINLINE void update_nonzero_rows(const network::LayerGemm& gemm, const Op op) {
    const MatrixView weights = get_matrix_view(gemm.layer.weights);
    const int unit_count = gemm.layer.unit_count;
    const float rate = *trial_[op.rate];
    const std::span<const int> inputs = input_batch_.find_nonzero_inputs(gemm);
    Floats max_abs_weight = {};
    for (int chunk_start = -kChunkSize; const int input : inputs) {
      if (input >= chunk_start + kChunkSize) {
        poll_();
        chunk_start = input - input % kChunkSize;
        add_gradient(gemm, chunk_start, 1, {gradient_.data(), weights.stride});
      }
      float* const sums = &gradient_[(input - chunk_start) * weights.stride];
      for (int unit = 0; unit < unit_count; unit += kFloatLaneCount) {
        max_abs_weight = max_magnitude(max_abs_weight,
                                       op.template update_weights<Math>(rate, weights[input] + unit,
                                                                        load_floats(sums + unit)));
        store_floats(Floats{}, sums + unit);
      }
    }
    op.template check_weights<Math>(trial_, max_abs_weight);
    deferred_rows_->append_step(op, inputs);
  }

  float find_max_in_rows(const network::ArenaMatrix& matrix, int row_count) const {
    return find_max_magnitude(trial_.get_element(matrix, 0), row_count * matrix.stride);
  }

  template <class Op>
  void check_sgd_step(const network::LayerGemm& gemm, const Op& op) const {
    if (*trial_[op.diverged] != 0) return;
    const network::Layer& layer = gemm.layer;
    const float max_input =
        layer.index == 0 ? op.max_input : find_max_in_rows(layer.inputs, gemm.row_count);
    const float max_change = std::abs(op.get_sgd_factor(trial_)) *
                             static_cast<float>(gemm.row_count) * max_input *
                             find_max_in_rows(layer.deltas, gemm.row_count);
    *trial_[op.diverged] = trial_[layer.margin]->check_step(max_change, [&]() HWY_ATTR {
      return find_max_in_rows(layer.weights, layer.bias_index + 1);
    });
  }

  // Returns the inner dimension of the layer's product. Byte images have no bias input.
  int get_inner_dimension(const network::Layer& layer) const {
    return reads_bytes(layer) ? layer.fan_in : layer.bias_index + 1;
  }

  MatrixView get_matrix_view(const network::ArenaMatrix& matrix) const {
    return {trial_[matrix.origin], matrix.stride};
  }

  static void clear_matrix(MatrixView matrix, int row_count, int column_count) {
    std::fill_n(matrix.data, (row_count - 1) * matrix.stride + column_count, 0);
  }

  static HWY_NOINLINE void sum_columns(MatrixView matrix, int row_count, int column_count,
                                       float* totals) {
    std::fill_n(totals, round_up<int>(column_count, kFloatLaneCount), 0);
    for (int row = 0; row < row_count; ++row) {
      for (int index = 0; index < column_count; index += kFloatLaneCount) {
        store_floats(load_floats(totals + index) + load_floats(matrix[row] + index),
                     totals + index);
      }
    }
  }

  // Initializes each of the `row_count` rows of `sums` to the weighted sums of an all-zero image.
  void initialize_sums(const network::Layer& layer, MatrixView sums, int row_count) {
    const MatrixView weights = get_matrix_view(layer.weights);
    const float zero_pixel_input = normalization_.apply(0);
    if (weight_totals_.empty() || (!caches_weight_totals_ && zero_pixel_input != 0)) {
      weight_totals_.resize(weights.stride);
      sum_columns(weights, layer.fan_in, layer.unit_count, weight_totals_.data());
    }
    for (int index = 0; index < layer.unit_count; index += kFloatLaneCount) {
      store_floats(load_floats(weights[layer.bias_index] + index) +
                       zero_pixel_input * load_floats(&weight_totals_[index]),
                   sums[0] + index);
    }
    for (int row = 1; row < row_count; ++row) std::copy_n(sums[0], layer.unit_count, sums[row]);
  }

  // target += scale × inputsᵀ × deltas, for the chunk of inputs that starts at index `first`.
  void add_gradient(const network::LayerGemm& gemm, int first, float scale, MatrixView target) {
    const network::Layer& layer = gemm.layer;
    const auto add_product = [&]<class Element>(const Element* inputs,
                                                std::ptrdiff_t stride) HWY_ATTR {
      for (int row = 0; row < gemm.row_count; row += kChunkSize) {
        multiplier_.add_product<Element>({std::min(kChunkSize, get_inner_dimension(layer) - first),
                                          std::min(kChunkSize, gemm.row_count - row),
                                          layer.unit_count, inputs + row * stride + first, 1,
                                          stride, get_matrix_view(layer.deltas).skip_rows(row),
                                          scale, target});
      }
    };
    reads_bytes(layer) ? add_product(get_image(0), input_batch_.get_image_stride())
                       : add_product(trial_.get_element(layer.inputs, 0), layer.inputs.stride);
  }

  const network::PollCallback& poll_;
  network::TrialArena trial_;
  bool caches_weight_totals_;  // false if the estimator may replace or change those weights
  BlockMultiplier multiplier_;
  InputBatch input_batch_;
  bool real_valued_ = false;
  network::PixelNormalization normalization_ = {};
  AlignedVector<float> weight_totals_;     // Σ_i W_ij, recomputed by each update unless c is 0
  AlignedVector<float> gradient_offsets_;  // c Σ_b δ_bj
  AlignedVector<float> transposed_;        // one chunk of the weights
  AlignedVector<float> gradient_;          // one chunk; all 0 between updates
  std::vector<int> active_units_;
  std::optional<DeferredRows> deferred_rows_;
};

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
