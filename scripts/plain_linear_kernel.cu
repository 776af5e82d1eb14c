// The baseline of scripts/linear_kernel_report.py: node perturbation as one would write it by hand
// for a single shape, with a thread for each trial. It has learnsim's random numbers, but constant
// parameters, no records and no rescaling, and the compiler may fuse any multiplication.
// The script defines OUTPUT_COUNT, INPUT_COUNT and HAS_TEACHER_NOISE.
#include "kernels/random/normal.cuh"

namespace learnsim {

template <int kCount>
__device__ __forceinline__ void draw_normals(const Stream& stream, unsigned step,
                                             float (&normals)[kCount]) {
#pragma unroll
  for (int index = 0; index < kCount; ++index) {
    normals[index] =
        gpu::generate_normal_block<float>(stream, step, index / 4, kCount).values[index % 4];
  }
}

__global__ void __launch_bounds__(64)
    advance_plainly(float* state, std::uint64_t seed, unsigned step_count, float gain, float sigma,
                    float teacher_noise) {
  const unsigned trial = blockIdx.x * blockDim.x + threadIdx.x;
  constexpr int kEntryCount = OUTPUT_COUNT * INPUT_COUNT;
  state += std::size_t{blockIdx.x} * kEntryCount * 64 + threadIdx.x;
  float d[kEntryCount];
#pragma unroll
  for (int index = 0; index < kEntryCount; ++index) d[index] = state[index * 64];
#pragma unroll 1
  for (unsigned step = 0; step < step_count; ++step) {
    float x[INPUT_COUNT];
    float z[OUTPUT_COUNT];
    float noise[OUTPUT_COUNT];
    draw_normals({seed, trial, StreamId::kInput}, step, x);
    draw_normals({seed, trial, StreamId::kPerturbation}, step, z);
    draw_normals({seed, trial, StreamId::kTeacherNoise}, step, noise);
    float error_change = 0;
#pragma unroll
    for (int row = 0; row < OUTPUT_COUNT; ++row) {
      float e = 0.5F * sigma * z[row];
      if (HAS_TEACHER_NOISE) e -= teacher_noise * noise[row];
#pragma unroll
      for (int column = 0; column < INPUT_COUNT; ++column)
        e += d[row * INPUT_COUNT + column] * x[column];
      error_change += z[row] * e;
    }
#pragma unroll
    for (int index = 0; index < kEntryCount; ++index)
      d[index] -= gain * error_change * z[index / INPUT_COUNT] * x[index % INPUT_COUNT];
  }
#pragma unroll
  for (int index = 0; index < kEntryCount; ++index) state[index * 64] = d[index];
}

}  // namespace learnsim
