// Selects the CPU kernel for a KernelKey, and its version for an instruction set.
#include <algorithm>

#include "kernels/common/assert.h"
#include "kernels/linear/dispatch.h"
#include "kernels/linear/learner.h"
#include "kernels/linear/rules.h"
#include "kernels/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear/cpu/dispatch.cpp"
#include <hwy/foreach_target.h>

#include "kernels/linear/cpu/lanes-inl.h"
#include "kernels/linear/cpu/single-inl.h"

HWY_BEFORE_NAMESPACE();
namespace learnsim::HWY_NAMESPACE {

// LanesKernel, which runs one trial per SIMD lane, needs no padding. It is faster than
// SingleTrialKernel as long as the state of all lanes fits in cache.
template <class Rule>
bool should_use_lanes_kernel(const linear::KernelKey& kernel_key) {
  const int entry_count = kernel_key.output_count * kernel_key.input_count;
  if (Rule::kPerturbs == linear::Perturbs::kWeights)
    return entry_count <= 1024 || kernel_key.input_count <= 16;
  return entry_count <= 10'000 || std::min(kernel_key.output_count, kernel_key.input_count) <= 16;
}

template <class Real>
linear::KernelLayout get_linear_layout(const linear::KernelKey& kernel_key) {
  linear::KernelLayout layout;
  linear::Rules::visit(kernel_key.rule, [&]<class Rule>(Rule) HWY_ATTR {
    const double cost_per_entry = Rule::kPerturbs == linear::Perturbs::kWeights ? 1e-9 : 5e-11;
    const double seconds_per_step =
        (4e-9 + 5e-10 * (kernel_key.output_count + kernel_key.input_count) +
         cost_per_entry * kernel_key.output_count * kernel_key.input_count) *
        sizeof(Real) / sizeof(float);
    using Matrix = typename SingleTrialKernel<Rule, Real>::Matrix;
    constexpr int kGroupSize = TiledMatrix<Real>::kGroupSize;
    if (should_use_lanes_kernel<Rule>(kernel_key)) {
      layout = {"lanes",
                static_cast<std::size_t>(kernel_key.output_count) * kernel_key.input_count,
                kGroupSize,
                kGroupSize,
                kGroupSize * seconds_per_step,
                std::bind_front(TiledMatrix<Real>::get_state_index, kernel_key)};
    } else {
      layout = {
          "single",         static_cast<std::size_t>(Matrix::get_state_size(kernel_key)), 1, 1,
          seconds_per_step, std::bind_front(Matrix::get_state_index, kernel_key)};
    }
  });
  return layout;
}

template <class Real>
void advance_linear(const linear::LaunchParams<Real>& params,
                    const linear::VariantParams<Real>& variant) {
  linear::Rules::visit(params.rule, [&]<class Rule>(Rule) HWY_ATTR {
    if (should_use_lanes_kernel<Rule>(params)) {
      LanesKernel<Rule, Real>(params, variant).advance();
    } else {
      SingleTrialKernel<Rule, Real>(params, variant).advance();
    }
  });
}

}  // namespace learnsim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace learnsim::linear {

template <class Real>
KernelLayout get_cpu_layout(const KernelKey& kernel_key, Isa isa) {
  return LEARNSIM_FOR_ISA(isa, get_linear_layout<Real>)(kernel_key);
}

template <class Real>
void advance_on_cpu(const LaunchParams<Real>& params, Isa isa) {
  LEARNSIM_EXPECT(params.output_count >= 1 && params.output_count <= kMaxDimension);
  LEARNSIM_EXPECT(params.input_count >= 1 && params.input_count <= kMaxDimension);
  const FlushDenormals flush_denormals;
  for (int variant_index = 0; variant_index < params.variant_count; ++variant_index) {
    const VariantParams<Real>& variant = params.variants[variant_index];
    if (variant.segment_count > 0) LEARNSIM_FOR_ISA(isa, advance_linear<Real>)(params, variant);
  }
}

template KernelLayout get_cpu_layout<float>(const KernelKey&, Isa);
template KernelLayout get_cpu_layout<double>(const KernelKey&, Isa);
template void advance_on_cpu(const LaunchParams<float>&, Isa);
template void advance_on_cpu(const LaunchParams<double>&, Isa);

}  // namespace learnsim::linear
#endif
