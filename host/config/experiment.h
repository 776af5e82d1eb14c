// Loads a TOML file, a preset or a table, with overrides, into a validated list of variants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/base/value.h"
#include "host/config/key.h"
#include "host/config/model_source.h"
#include "host/config/settings.h"

namespace learnsim {

// One configuration to simulate: a [[variant]] table combined with one point of the sweep.
struct Variant {
  std::string name;
  Settings settings;
  // One for each of Experiment::swept_keys, and empty for a key that only other variants sweep.
  std::vector<Value> swept_values;
  // Set only in a replica (see selection.h): the index of the variant that it scores.
  std::optional<std::size_t> original_index = {};
};

// The maximum number of training phases, summed over all variants.
inline constexpr std::size_t kMaxTotalPhaseCount = 100'000;

struct ExperimentInputs;

struct Experiment {
  std::string source;  // the preset's name, or the file's path
  std::string title;   // empty if not given
  std::string description;
  std::string model;
  std::shared_ptr<ModelSource> model_source;  // null for a built-in model
  std::uint64_t trial_count = 0;
  std::uint64_t seed = 0;
  // The target relative standard error of the mean. If it is set, `trial_count` is the maximum.
  std::optional<double> target_rel_sem;
  std::uint64_t saved_trial_count = 0;  // may exceed `trial_count`
  bool save_weights = false;
  std::size_t baseline_index = 0;  // the variant that `compare_to` names
  std::vector<std::string> swept_keys;
  std::vector<std::string> selected_keys;  // the swept keys whose best values are chosen
  std::vector<Variant> variants;           // any replicas come last
  std::vector<std::string> notes;          // to be shown to the user
  std::shared_ptr<const ExperimentInputs>
      inputs;  // the raw input and the keys that were read, for check_all_keys_used()
};

// A key's value from the command line or from a Python keyword argument, which takes precedence
// over the file. An override of the key `sweep`, `variant` or `phase` replaces that entire section.
struct Override {
  std::string option;  // its name in messages: "--set", "--trials" or kKeywordArgument
  std::string key;
  std::string text;  // a TOML value, or else a bare string
  Value value = {};  // if not empty, it is used instead of `text`
};

inline constexpr const char* kKeywordArgument = "keyword argument";

// A preset takes precedence over a file of the same name. If a key has several overrides, the last
// is used. These three functions throw InputError.
Experiment load_experiment(std::string_view name_or_path, std::span<const Override> overrides,
                           std::span<const Schema> schemas,
                           const SourceOptions& source_options = {});
Experiment parse_experiment(std::string_view toml_text, std::string_view source,
                            std::span<const Override> overrides, std::span<const Schema> schemas);
// `document` has the structure of the TOML file, and may be empty.
Experiment build_experiment(Table document, std::string_view source,
                            std::span<const Override> overrides, std::span<const Schema> schemas,
                            const SourceOptions& source_options = {});

// Serializes the document, the overrides and the model's source into one self-contained table. The
// order of its entries is significant.
Table serialize_experiment(const Experiment& experiment);
// Rebuilds an experiment from the result of serialize_experiment(), and then applies `overrides`.
// It executes none of the source's code.
Experiment rebuild_experiment(const Table& serialized, std::span<const Override> overrides,
                              std::span<const Schema> schemas);

// Call after the models have read their settings. Throws InputError for a specified key that no
// variant read. An override of a model key can leave keys of the file unused, so in that case those
// keys are instead returned as notes for the user.
[[nodiscard]] std::vector<std::string> check_all_keys_used(const Experiment& experiment);

}  // namespace learnsim
