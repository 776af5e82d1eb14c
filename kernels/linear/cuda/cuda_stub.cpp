// A stub of dispatch.cu for a build without CUDA.
#include "kernels/cuda/runtime.h"
#include "kernels/linear/dispatch.h"

namespace learnsim::linear {

template <class Real>
KernelLayout get_gpu_layout(const KernelKey& /*kernel_key*/, const gpu::Module* /*exact_kernel*/) {
  throw gpu::Error(gpu::enumerate_devices().error_message);
}

template <class Real>
void advance_on_gpu(const LaunchParams<Real>& /*params*/, const gpu::Module* /*exact_kernel*/) {
  throw gpu::Error(gpu::enumerate_devices().error_message);
}

template KernelLayout get_gpu_layout<float>(const KernelKey&, const gpu::Module*);
template KernelLayout get_gpu_layout<double>(const KernelKey&, const gpu::Module*);
template void advance_on_gpu(const LaunchParams<float>&, const gpu::Module*);
template void advance_on_gpu(const LaunchParams<double>&, const gpu::Module*);

}  // namespace learnsim::linear
