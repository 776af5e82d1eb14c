// The rules of job.py, written by hand for CuPy's RawKernel. It follows cupy_prelude.cuh and the
// constants of cupy_peer.py.
//
// A trial's kTrialThreads threads each hold some rows of D in registers. Each draws its rows'
// perturbations and its share of the input.

constexpr int kRowsPerThread = (kOutputs + kTrialThreads - 1) / kTrialThreads;
constexpr int kInputsPerThread = (kInputs + kTrialThreads - 1) / kTrialThreads;
constexpr int kNormalsPerRow = kIsGradient ? 0 : kIsNode ? 1 : kInputs;

// `records` is indexed by record and trial. The grid has exactly the trials' threads.
extern "C" __global__ void __launch_bounds__(128)
    simulate(Real* records, int trial_count, int record_count, unsigned seed,
             const Real* __restrict__ half_sigmas, Real rate) {
  const unsigned thread = blockIdx.x * 128 + threadIdx.x;
  Real d[kRowsPerThread][kInputs];
  initialize_rows(d, thread, seed);

  int step = 0;
  for (int record = 0; record < record_count; ++record) {
    for (; step < record * kRecordEvery; ++step) {
      const Normals<kInputsPerThread + kRowsPerThread * kNormalsPerRow> normals(thread, step, seed);
      const Real* noise = normals.values + kInputsPerThread;
      Real x[kInputs];
      gather_input(normals.values, x);
      const Real half_sigma = half_sigmas[step];
      Real row_factors[kRowsPerThread];  // e for gradient descent, and otherwise z or Zx
      Real sum = 0;
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        Real e = 0;
        Real z = 0;
        if constexpr (kIsNode) z = noise[i];
#pragma unroll
        for (int j = 0; j < kInputs; ++j) {
          e += d[i][j] * x[j];
          if constexpr (kIsWeight) z += noise[i * kInputs + j] * x[j];
        }
        if (!owns_row(i, thread)) z = 0;
        sum += z * (e + half_sigma * z);
        row_factors[i] = kIsGradient ? e : z;
      }
      const Real signal = kIsGradient ? -rate : -rate * sum_over_trial(sum);
#pragma unroll
      for (int j = 0; j < kInputs; ++j) {
        const Real column_factor = signal * x[j];
#pragma unroll
        for (int i = 0; i < kRowsPerThread; ++i) {
          if constexpr (kIsWeight) {
            d[i][j] += (owns_row(i, thread) ? signal : 0) * noise[i * kInputs + j];
          } else {
            d[i][j] += column_factor * row_factors[i];
          }
        }
      }
    }
    const Real error = compute_error(d);
    if (thread % kTrialThreads == 0)
      records[1LL * record * trial_count + thread / kTrialThreads] = error;
  }
}
