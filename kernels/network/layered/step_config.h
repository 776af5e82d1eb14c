// What a training step reads of its TrainingConfig and Phase, as plain data that can be copied to a
// GPU. training_config.h documents the fields.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/network/core/losses.h"
#include "kernels/network/layered/backend.h"

// Marks a function template of the training step, which calls a back end's functions. It runs on
// the host, except in the translation unit of the fused GPU engine's step kernel, whose back end
// is device code. Such a function may therefore call only LEARNSIM_STEP and LEARNSIM_INLINE
// functions.
#ifdef LEARNSIM_STEP_ON_DEVICE
#define LEARNSIM_STEP __device__ __forceinline__
#else
#define LEARNSIM_STEP inline
#endif

namespace learnsim::network {

struct StepConfig {
  StepConfig() = default;
  StepConfig(const TrainingConfig& config, const Phase& phase)
      : inputs(config.inputs),
        normalization{1 / (static_cast<float>(inputs.divisor) * inputs.stddev),
                      inputs.get_zero_pixel_input(), false},
        max_input(inputs.get_max_input()),
        permuted(std::ranges::any_of(config.tasks, &Task::permuted)),
        tensor_cores(config.tensor_cores),
        activation(config.activation),
        loss(config.loss),
        value_settings(config.value_settings),
        detector(config.detector),
        optimizer(config.optimizer),
        estimator(config.estimator),
        perturbation(config.perturbation),
        penalty(config.penalty),
        regression(config.regression),
        metrics(config.metrics),
        rate(phase.rate),
        rate_schedule(phase.rate_schedule),
        start_step(phase.start_step),
        gate(phase.gate) {
    std::ranges::copy(phase.gate_settings, gate_settings);
  }

  InputConfig inputs;
  PixelNormalization normalization;
  float max_input;  // InputConfig::get_max_input()
  bool permuted;    // whether any task permutes the pixels
  bool tensor_cores;
  int activation;
  int loss;
  ValueSettings value_settings;
  DetectorSettings detector;
  OptimizerSettings optimizer;
  int estimator;
  PerturbationSettings perturbation;
  PenaltySettings penalty;
  bool regression;
  MetricSettings metrics;

  float rate;
  RateSchedule rate_schedule;
  std::uint32_t start_step;
  int replayed_count = 0;  // the number of replayed examples at the end of each batch
  int gate;
  GateSettings gate_settings[kMaxHiddenLayerCount];
};

// Calls body(Loss()) for the configuration's loss.
template <class Body>
LEARNSIM_STEP void visit_loss(const StepConfig& config, const Body& body) {
  config.regression ? body(SquaredResidual()) : Losses::visit(config.loss, body);
}

LEARNSIM_INLINE InputLoadParams make_input_params(const StepConfig& config,
                                                  const StepLayout& layout,
                                                  FeaturePointers features, bool squared) {
  return {layout.layers.front(),
          features,
          config.inputs,
          config.permuted,
          layout.examples,
          layout.pixel_to_input,
          {config.normalization.scale, config.normalization.offset, squared}};
}

}  // namespace learnsim::network
