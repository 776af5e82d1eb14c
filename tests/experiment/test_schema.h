// The schemas of two small test models, which together have a key of every type and scope, and
// helpers that parse experiments with them.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/errors.h"
#include "host/config/experiment.h"

namespace learnsim {

inline const std::vector<Schema>& get_test_schemas() {
  using enum KeyType;
  using enum KeyScope;
  static const std::vector<Schema> schemas = {
      {"linear",
       {{.name = "rule",
         .type = kEnum,
         .default_value = "node",
         .symbols = {"node", "weight"},
         .help = "The rule."},
        {.name = "inputs",
         .type = kInteger,
         .default_value = 10,
         .min = 1,
         .max = 1024,
         .help = "N."},
        {.name = "rate",
         .type = kNumber,
         .default_value = "optimal",
         .max = 100,
         .exclude_min = true,
         .symbols = {"optimal"},
         .help = "Scales |e|."},
        {.name = "decay_time", .type = kNumber, .symbols = {"tau"}, .help = "T."},
        {.name = "sigma", .type = kNumberOrDoubleArray, .help = "Size."},
        {.name = "spectrum", .type = kDoubleArray, .help = "Variances."},
        {.name = "adapt_rate", .type = kBool, .default_value = true, .help = "Adapts."},
        {.name = "steps", .type = kInteger, .default_value = 100, .help = "Length."}}},
      {"network",
       {{.name = "dataset", .type = kString, .default_value = "mnist", .help = "Data."},
        {.name = "hidden", .type = kIntegerList, .default_value = 100, .min = 1, .help = "Widths."},
        {.name = "rate", .type = kNumber, .scope = kPhase, .default_value = 1, .help = "Rate."},
        {.name = "steps",
         .type = kInteger,
         .scope = kPhase,
         .default_value = 100,
         .help = "Length."},
        {.name = "classes", .type = kIntegerList, .scope = kPhaseOnly, .help = "Labels."}}}};
  return schemas;
}

inline const std::string kTwoPhases = R"(model = "network"
rate = 0.5
[[phase]]
classes = [0, 1]
[[phase]]
classes = 4
rate = 0.25
)";

inline std::string format_integer_list(std::int64_t count) {
  std::string list = "[1";
  for (std::int64_t item = 2; item <= count; ++item) list += ", " + std::to_string(item);
  return list + "]";
}

// Each of `assignments` is the KEY=VALUE argument of a --set.
inline Experiment parse_test_experiment(std::string_view toml,
                                        const std::vector<std::string>& assignments = {}) {
  std::vector<Override> overrides;
  for (const std::string& assignment : assignments) {
    const auto equals = assignment.find('=');
    overrides.push_back({"--set", assignment.substr(0, equals), assignment.substr(equals + 1)});
  }
  return parse_experiment(toml, "a.toml", overrides, get_test_schemas());
}

inline std::vector<std::string> get_variant_names(const Experiment& experiment) {
  std::vector<std::string> variant_names;
  variant_names.reserve(experiment.variants.size());
  for (const Variant& variant : experiment.variants) variant_names.push_back(variant.name);
  return variant_names;
}

inline Settings parse_first_variant(std::string_view toml,
                                    const std::vector<std::string>& assignments = {}) {
  return parse_test_experiment(toml, assignments).variants.front().settings;
}

template <typename Action>
void expect_input_error(const Action& action,
                        std::initializer_list<std::string_view> expected_substrings) {
  try {
    action();
    ADD_FAILURE() << "no error; expected a message that contains " << *expected_substrings.begin();
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    for (const std::string_view part : expected_substrings) {
      EXPECT_NE(message.find(part), std::string_view::npos)
          << message << "\nmissing substring: " << part;
    }
  }
}

}  // namespace learnsim
