// Generates Results with edge-case names and values from a seed.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <random>
#include <string>

#include "host/results/results.h"

namespace learnsim {

class RandomResults {
 public:
  explicit RandomResults(unsigned seed) : random_(seed) {}

  Results generate() {
    Results results;
    results.version = draw_text();
    results.title = draw_text();
    results.description = draw_text();
    results.model = draw_one_of({"linear", "network"});
    results.trial_count = 100;
    results.seed = random_() >> 1;
    for (int key = draw_below(3); key > 0; --key) results.swept_keys.push_back(draw_text());
    for (int index = 0, count = 1 + draw_below(4); index < count; ++index) {
      results.variants.push_back(draw_variant(results));
    }
    VariantResults& baseline = results.variants[draw_below(std::ssize(results.variants))];
    baseline.comparisons.clear();
    results.compare_to = baseline.name;
    results.device = draw_text();
    results.devices.resize(1 + draw_below(2), draw_text());
    results.thread_count = draw_below(9);
    results.data_hashes = {{draw_text(), draw_text()}};
    results.library_versions = {{"cublas", "v" + draw_text()}};
    results.seconds = draw_number();
    results.trial_steps = draw_number();
    results.is_partial = draw_below(2) == 0;
    results.shard = draw_one_of({"", "2/3"});
    results.target_rel_sem = draw_one_of({kNoValue, 0.01});
    results.is_target_met = draw_below(2) == 0;
    return results;
  }

 private:
  static constexpr double kInf = std::numeric_limits<double>::infinity();

  int draw_below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

  template <typename T>
  T draw_one_of(std::initializer_list<T> choices) {
    return choices.begin()[draw_below(std::ssize(choices))];
  }

  std::string draw_text() {
    std::string joined;
    for (int piece = draw_below(4); piece > 0; --piece) {
      joined += draw_one_of({"'", "'", "=", "-", "@", "\"", ",", " ", "\n", "\r", "τ", "日", "<b>",
                             "inf", "1", "a", "../", "\\"});
    }
    return joined;
  }

  double draw_number() {
    if (draw_below(4) == 0)
      return draw_one_of({kNoValue, kInf, -kInf, 0.0, -0.0, 5e-324, 1.7e308, 3.0});
    return std::exp(std::normal_distribution<>(0, 5)(random_)) * draw_one_of({1, 1, -1});
  }

  Value draw_value() {
    const auto make_double_array = [&](std::size_t length) {
      return DoubleArray(std::vector(length, 0.5 * draw_below(3)));
    };
    return draw_one_of<Value>({true, std::int64_t{draw_below(9)}, kInf, 2.0, 0.1 * draw_below(9),
                               draw_text(), List{std::int64_t{1}, draw_text()},
                               make_double_array(3), make_double_array(100)});
  }

  Summary draw_summary(const VariantResults& variant) {
    Summary generated{variant.trial_count,
                      0,
                      0,
                      draw_number(),
                      draw_number(),
                      draw_number(),
                      draw_number(),
                      draw_number(),
                      draw_number()};
    if (draw_below(2) == 0)
      generated.diverged_count = std::min(variant.diverged_count, generated.trial_count);
    generated.survivor_mean = draw_number();
    return generated;
  }

  void add_comparison(VariantResults& variant, const std::string& metric,
                      std::optional<std::int64_t> step) {
    variant.comparisons.push_back({metric, step, draw_number(), draw_number(),
                                   draw_summary(variant), Interval{draw_number(), draw_number()},
                                   draw_number(), draw_below(2) == 0});
    variant.comparisons.back().difference.missing_count = draw_below(3);
  }

  void add_curve(VariantResults& variant, const std::vector<std::string>& metrics) {
    for (std::int64_t step = 0; step <= 40 && variant.trial_count > 0;
         step += draw_one_of({5, 10, 20})) {
      // Whether the comparison with the theory tests this step.
      const bool judged = draw_below(2) == 0;
      (judged ? variant.verdict.judged_steps : variant.verdict.unjudged_steps).push_back(step);
      for (const std::string& metric : metrics) {
        const double theory = draw_number();
        variant.curve.push_back({step, metric, draw_summary(variant), theory, draw_number(),
                                 draw_number(), judged && !std::isnan(theory)});
        add_comparison(variant, metric, step);
      }
    }
  }

  void add_network(VariantResults& variant) {
    variant.phases = {{0, 20, {1}, {}, {1}}, {20, 40, {7}, {1}, {7}}};
    variant.phases.resize(1 + draw_below(2));
    variant.settings.emplace_back("mechanism_steps", std::int64_t{10});
    variant.settings.emplace_back("phase", List{Table{{"rate", draw_value()}}});
    add_curve(variant, {"accuracy", "loss", "accuracy_class_1", "accuracy_class_7",
                        "accuracy_phase_1", "accuracy_phase_2"});
    for (const std::string& name : std::vector<std::string>{
             "half_life_phase_2", "old_at_new_90_phase_2", "usage_rank_1_phase_2", draw_text()}) {
      variant.measures.push_back({name, draw_summary(variant)});
      variant.measures.back().summary.missing_count = draw_below(3);
      variant.measures.back().summary.censored_count =
          variant.measures.back().summary.missing_count / 2;
      variant.measures.back().summary.restricted_mean = draw_number();
      add_comparison(variant, name, std::nullopt);
    }
  }

  VariantResults draw_variant(const Results& results) {
    VariantResults generated;
    do {
      generated.name = draw_text();
    } while (std::ranges::count(results.variants, generated.name, &VariantResults::name) > 0);
    generated.trial_count = draw_one_of({0, 1, 50, 100, 100});
    generated.diverged_count = draw_one_of({0, 0, 1});
    generated.settings = {{"sigma", draw_value()}, {draw_text(), draw_value()}};
    for (std::size_t key = 0; key < results.swept_keys.size(); ++key) {
      generated.swept_values.push_back(draw_value());
    }
    generated.constants = {{"tau", draw_number()}, {"unstable", draw_below(2) == 0}};
    generated.verdict = {VerdictOutcome{draw_below(4)},
                         draw_text(),
                         {},
                         {},
                         draw_number(),
                         draw_number(),
                         draw_number()};
    if (results.model == "network") {
      add_network(generated);
    } else {
      add_curve(generated, {"error"});
    }
    if (draw_below(2) == 0) {
      generated.saved_trials = {3, 4'000'000'000};
      generated.saved_arrays = {{"error", {2}, std::vector{draw_number(), draw_number()}},
                                {"weights", {2, 1, 3}, std::vector<float>{1, 2, 3, 4, 5, 0.1F}},
                                {"nothing", {2, 0}, std::vector<double>()}};
    }
    return generated;
  }

  std::mt19937_64 random_;
};

}  // namespace learnsim
