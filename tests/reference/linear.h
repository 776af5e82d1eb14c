// Reference implementations of the linear rules as published, in double precision: each
// perturbation rule measures two errors and subtracts them. This shares no code with the kernels or
// the theory, and is accurate only while σ and D are far above the rounding error. W is the
// student's weight matrix, with entries w_ij, W* the teacher's, and D = W − W*. x is the input, y
// the output, d the target, E the error on one example, η the learning rate, and σ the standard
// deviation of the perturbation.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

namespace learnsim::reference {

// Matrices are row-major: entry (i, j) is at [i * input_count + j].
class LinearStudent {
 public:
  using Vector = std::vector<double>;

  // `weight_error` is W − W*.
  LinearStudent(int output_count, int input_count, std::span<const double> weight_error)
      : output_count_(output_count), input_count_(input_count) {
    for (std::size_t k = 0; k < weight_error.size(); ++k) {
      // The teacher is arbitrary, because only W − W* matters.
      teacher_.push_back(static_cast<double>(k % 5) / 4 - 0.5);
      weights_.push_back(teacher_[k] + weight_error[k]);
    }
  }

  // Sets the input for the next update, and adds `noise` to its target. Returns the student's error
  // on this example.
  double set_example(Vector x, const Vector& noise) {
    x_ = std::move(x);
    target_ = add_vectors(multiply_by_input(teacher_), noise);
    return compute_example_error(multiply_by_input(weights_));
  }

  // Δw_ij = −η (E_NP − E) ξ_i x_j. E_NP is the error with the perturbation ξ (`xi`) added to the
  // outputs. E is measured with `baseline` added instead, and `noise` is added to E_NP − E.
  void perturb_nodes(const Vector& xi, const Vector& baseline, double noise, double eta) {
    const Vector y = multiply_by_input(weights_);
    const double error_difference = compute_example_error(add_vectors(y, xi)) -
                                    compute_example_error(add_vectors(y, baseline)) + noise;
    for (std::size_t i = 0; i < output_count_; ++i) update_row(i, -eta * error_difference * xi[i]);
  }

  // Δw_ij = −η (E_WP − E) ψ_ij. E_WP is the error with the perturbation ψ (`psi`) added to the
  // weights.
  void perturb_weights(const Vector& psi, double noise, double eta) {
    const double error_difference =
        compute_example_error(multiply_by_input(add_vectors(weights_, psi))) -
        compute_example_error(multiply_by_input(weights_)) + noise;
    for (std::size_t k = 0; k < weights_.size(); ++k)
      weights_[k] -= eta * error_difference * psi[k];
  }

  // Δw_ij = −η (y_i − d_i) x_j
  void apply_gradient_step(double eta) {
    const Vector y = multiply_by_input(weights_);
    for (std::size_t i = 0; i < output_count_; ++i) update_row(i, -eta * (y[i] - target_[i]));
  }

  double get_weight_error(std::size_t k) const { return weights_[k] - teacher_[k]; }

  // The generalization error for inputs with these `variances`, which default to 1.
  double compute_generalization_error(std::span<const double> variances = {}) const {
    double total = 0;
    for (std::size_t k = 0; k < weights_.size(); ++k) {
      total += (variances.empty() ? 1 : variances[k % input_count_]) * get_weight_error(k) *
               get_weight_error(k) / 2;
    }
    return total;
  }

 private:
  static Vector add_vectors(Vector a, const Vector& b) {
    for (std::size_t k = 0; k < a.size(); ++k) a[k] += b[k];
    return a;
  }

  void update_row(std::size_t i, double factor) {
    for (std::size_t j = 0; j < input_count_; ++j) weights_[i * input_count_ + j] += factor * x_[j];
  }

  Vector multiply_by_input(const Vector& matrix) const {
    Vector y(output_count_);
    for (std::size_t i = 0; i < output_count_; ++i) {
      for (std::size_t j = 0; j < input_count_; ++j) y[i] += matrix[i * input_count_ + j] * x_[j];
    }
    return y;
  }

  double compute_example_error(const Vector& y) const {
    double total = 0;
    for (std::size_t i = 0; i < output_count_; ++i)
      total += (y[i] - target_[i]) * (y[i] - target_[i]) / 2;
    return total;
  }

  std::size_t output_count_;
  std::size_t input_count_;
  Vector weights_;
  Vector teacher_;
  Vector x_;
  Vector target_;
};

}  // namespace learnsim::reference
