// What the hand-written CuPy kernels share. cupy_setup.py prepends Real, kTrialThreads (the number
// of threads in a trial) and the peer's constants, which include the shape of D: kOutputs and
// kInputs.

// Philox4x32-10 (Salmon et al., 2011).
__device__ __forceinline__ void apply_philox(unsigned (&c)[4], unsigned key0, unsigned key1) {
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const unsigned long long product0 = 0xD2511F53ULL * c[0];
    const unsigned long long product1 = 0xCD9E8D57ULL * c[2];
    c[0] = unsigned(product1 >> 32) ^ c[1] ^ key0;
    c[1] = unsigned(product1);
    c[2] = unsigned(product0 >> 32) ^ c[3] ^ key1;
    c[3] = unsigned(product0);
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
}

// Box-Muller, from one 32-bit word for each uniform in either precision.
__device__ __forceinline__ void make_normal_pair(unsigned a, unsigned b, float* normals) {
  const float radius = sqrtf(-1.38629436f * __log2f(a * 0x1p-32f + 0x1p-33f));
  const float angle = int(b) * (6.28318531f * 0x1p-32f);
  normals[0] = radius * __cosf(angle);
  normals[1] = radius * __sinf(angle);
}

__device__ __forceinline__ void make_normal_pair(unsigned a, unsigned b, double* normals) {
  const double radius = sqrt(-2 * log(a * 0x1p-32 + 0x1p-33));
  sincospi(b * 0x1p-31, &normals[0], &normals[1]);
  normals[0] *= radius;
  normals[1] *= radius;
}

template <int kNormalCount>
struct Normals {
  Real values[(kNormalCount + 3) / 4 * 4];

  __device__ __forceinline__ Normals(unsigned thread, unsigned step, unsigned seed) {
#pragma unroll
    for (int first = 0; first < kNormalCount; first += 4) {
      unsigned words[4] = {step, unsigned(first), thread, seed};
      apply_philox(words, 1, 2);
      make_normal_pair(words[0], words[1], values + first);
      make_normal_pair(words[2], words[3], values + first + 2);
    }
  }
};

__device__ __forceinline__ Real sum_over_trial(Real value) {
#pragma unroll
  for (int distance = 1; distance < kTrialThreads; distance *= 2)
    value += __shfl_xor_sync(~0U, value, distance, kTrialThreads);
  return value;
}

// Row i of a thread is row i * kTrialThreads + (the thread's rank) of D, if D has that row.
__device__ __forceinline__ bool owns_row(int i, unsigned thread) {
  return i < kOutputs / kTrialThreads || i * kTrialThreads + thread % kTrialThreads < kOutputs;
}

// Draws the thread's rows of D, so that the mean initial error is 1.
template <int kRowCount>
__device__ __forceinline__ void initialize_rows(Real (&d)[kRowCount][kInputs], unsigned thread,
                                                unsigned seed) {
  const Real stddev = sqrt(Real(2) / (kOutputs * kInputs));
#pragma unroll
  for (int i = 0; i < kRowCount; ++i) {
    const Normals<kInputs> normals(thread, ~unsigned(i), seed);
#pragma unroll
    for (int j = 0; j < kInputs; ++j)
      d[i][j] = owns_row(i, thread) ? stddev * normals.values[j] : 0;
  }
}

// Assembles the input from the shares of the trial's threads.
__device__ __forceinline__ void gather_input(const Real* share, Real (&x)[kInputs]) {
#pragma unroll
  for (int j = 0; j < kInputs; ++j) {
    x[j] = share[j / kTrialThreads];
    if (kTrialThreads > 1) x[j] = __shfl_sync(~0U, x[j], j % kTrialThreads, kTrialThreads);
  }
}

template <int kRowCount>
__device__ __forceinline__ Real compute_error(const Real (&d)[kRowCount][kInputs]) {
  Real sum = 0;
#pragma unroll
  for (int i = 0; i < kRowCount; ++i) {
#pragma unroll
    for (int j = 0; j < kInputs; ++j) sum += d[i][j] * d[i][j];
  }
  return sum_over_trial(sum) / 2;
}
