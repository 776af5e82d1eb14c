// Sample results that are small enough to verify by hand.
#pragma once

#include <limits>
#include <string>

#include "host/results/results.h"

namespace learnsim {

inline VariantResults make_sample_variant(const std::string& name, double decay_time) {
  VariantResults variant;
  variant.name = name;
  variant.trial_count = 16;
  variant.settings = {{"rule", std::string("node")}, {"decay_time", decay_time}};
  variant.swept_values = {decay_time};
  variant.constants = {{"tau", 227.5}, {"residual_error", kNoValue}, {"unstable", false}};
  variant.curve = {{0, "error", {16, 0, 0, 1, 0.025, 0.1, 0.8, 0.99, 1.2}, 1, 0.11, 0, true},
                   {50, "error", {16, 0, 0, 0.5, 0.05, 0.2, 0.25, 0.4, 0.9}, 0.6, 0.2, -2, true}};
  variant.verdict = {VerdictOutcome::kAgrees, "Both steps agree.", {0, 50}, {}, 2, 3.5};
  return variant;
}

inline Results make_sample_results() {
  Results results;
  results.version = "1.2.3";
  results.title = "Two schedules";
  results.model = "linear";
  results.trial_count = 16;
  results.compare_to = "constant";
  results.swept_keys = {"decay_time"};
  results.variants = {make_sample_variant("constant", kInfinity),
                      make_sample_variant("adaptive", 10)};
  results.variants[1].comparisons = {
      {"error", 50, 0.5, 0.375, {16, 0, 0, 0.125, 0.01}, {0.1, 0.15}, 0.12, true},
      {"half_life", std::nullopt, 20, 23, {14, 2, 0, 3, 0.5}, {2, 4}}};
  results.seconds = 0.25;
  return results;
}

}  // namespace learnsim
