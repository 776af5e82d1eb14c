// models/sign_rule.py, written by hand for CuPy's RawKernel. It follows cupy_prelude.cuh and the
// constants of cupy_peer.py.
//
// A trial's kTrialThreads threads each hold some rows of D, the student's weights minus the
// teacher's, in registers. Each draws its rows' perturbations and its share of the input.

constexpr int kRowsPerThread = (kOutputs + kTrialThreads - 1) / kTrialThreads;
constexpr int kInputsPerThread = (kInputs + kTrialThreads - 1) / kTrialThreads;

// `records` is indexed by record, metric and trial. The grid has exactly the trials' threads.
extern "C" __global__ void __launch_bounds__(128)
    simulate(Real* records, int trial_count, int record_count, unsigned seed) {
  const unsigned thread = blockIdx.x * 128 + threadIdx.x;
  Real d[kRowsPerThread][kInputs];
  initialize_rows(d, thread, seed);

  Real baseline = 1;
  int step = 0;
  for (int record = 0; record < record_count; ++record) {
    Real total_loss = 0;
    for (; step < record * kRecordEvery; ++step) {
      const Normals<kInputsPerThread + kRowsPerThread> normals(thread, step, seed);
      Real x[kInputs];
      gather_input(normals.values, x);
      Real z[kRowsPerThread];
      Real loss = 0;
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        z[i] = owns_row(i, thread) ? normals.values[kInputsPerThread + i] : 0;
        Real residual = kSigma * z[i];
#pragma unroll
        for (int j = 0; j < kInputs; ++j) residual += d[i][j] * x[j];
        loss += residual * residual;
      }
      loss = sum_over_trial(loss) / 2;
      const Real signal = loss > baseline ? -kEta : kEta;
#pragma unroll
      for (int j = 0; j < kInputs; ++j) {
        const Real factor = signal * x[j];
#pragma unroll
        for (int i = 0; i < kRowsPerThread; ++i) d[i][j] += factor * z[i];
      }
      baseline += (loss - baseline) * (1 / kTau);
      total_loss += loss;
    }
    const Real error = compute_error(d);
    if (thread % kTrialThreads == 0) {
      Real* output = records + 2LL * record * trial_count + thread / kTrialThreads;
      output[0] = error;
      output[trial_count] = total_loss * (Real(1) / kRecordEvery);
    }
  }
}
