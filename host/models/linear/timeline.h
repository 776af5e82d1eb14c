// Splits a trial's steps into segments (between rescalings) and windows (one per kernel launch).
// D is the weight error: the student's weights minus the teacher's. kernels/linear/scale.h
// describes its rescaling, and theory/schedule.h defines the gain g.
#pragma once

#include <cstdint>
#include <vector>

#include "host/models/linear/keys.h"
#include "kernels/common/state_archive.h"
#include "kernels/linear/launch_params.h"

namespace learnsim {

// Returns an upper bound on K, where a step of gain g multiplies the mean error by at most 1 + 2gλ
// + Kg², and λ is the largest input variance.
double compute_growth_bound(const LinearProblem& problem);

// The segments depend only on the variant. A window consists of whole segments, so its length does
// not affect the results.
template <class Real>
class Timeline {
 public:
  explicit Timeline(const LinearSetup& setup);

  // Appends the next window, of about `step_count` steps. Appends nothing after the last window.
  void add_window(std::int64_t step_count, std::vector<linear::Segment>& segments,
                  std::vector<linear::StepParams<Real>>& step_params);

  // The end of the last window.
  std::int64_t get_step() const { return step_; }
  // Saves after any window, or loads before the first.
  void transfer_state(StateArchive& archive);

 private:
  // The gain and noise magnitudes of one step. All except the gain are base-2 logarithms.
  struct StepMagnitudes {
    double gain;
    double sigma;         // the perturbation's standard deviation
    double teacher;       // the teacher noise's standard deviation
    double reward;        // the reward noise's standard deviation, divided by sigma
    double noise;         // the maximum of sigma, teacher and reward
    double noise_update;  // the approximate change of D that this noise causes
  };

  StepMagnitudes compute_magnitudes(std::int64_t step) const;
  linear::Segment make_next_segment(std::int64_t end,
                                    std::vector<linear::StepParams<Real>>& step_params);

  const LinearSetup& setup_;
  bool perturbs_;
  double max_input_variance_;
  double log2_teacher_noise_;
  double log2_reward_noise_;
  std::int64_t max_segment_length_;
  bool started_ = false;
  std::int64_t step_ = 0;
  std::size_t record_index_ = 0;
  StepMagnitudes magnitudes_;  // at step_
};

}  // namespace learnsim
