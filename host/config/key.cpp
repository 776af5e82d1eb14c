#include "host/config/key.h"

#include <limits>
#include <string>

namespace learnsim {

const std::vector<Key>& get_common_keys() {
  using enum KeyType;
  using enum KeyScope;
  static const std::vector<Key> keys = {
      {.name = "title", .type = kString, .scope = kExperiment, .help = "The report's heading."},
      {.name = "description",
       .type = kString,
       .scope = kExperiment,
       .help = "A paragraph beneath the heading."},
      {.name = "model",
       .type = kEnum,
       .scope = kExperiment,
       .default_value = std::string("linear"),
       .help = "The type of model. It decides which other keys exist."},
      {.name = "trials",
       .type = kInteger,
       .scope = kExperiment,
       .default_value = 1024,
       .min = 1,
       .max = 4e9,
       .help = "The number of independent trials of each variant."},
      {.name = "target_rel_sem",
       .type = kNumber,
       .scope = kExperiment,
       .max = 1,
       .exclude_min = true,
       .help = "Runs as many trials, up to `trials`, as a separate pilot sample predicts will "
               "bring the relative standard error at every record below this."},
      {.name = "save_trials",
       .type = kInteger,
       .scope = kExperiment,
       .default_value = 0,
       .max = 1e6,
       .help = "Keeps the curves of this many trials, starting at trial 0."},
      {.name = "save_weights",
       .type = kBool,
       .scope = kExperiment,
       .default_value = false,
       .help = "Whether the saved trials also keep their final weights."},
      {.name = "seed",
       .type = kInteger,
       .scope = kExperiment,
       .default_value = 1,
       .help = "Selects the random numbers. Trial i uses the same ones in every variant."},
      {.name = "compare_to",
       .type = kString,
       .scope = kExperiment,
       .help = "The name of the variant that the others are compared with; by default the first."},
      {.name = "record_every",
       .type = kInteger,
       .min = 1,
       .help = "Records step 0, every multiple of this, and the last step. The model picks the "
               "steps if none of the three `record_` keys is given."},
      {.name = "record_log",
       .type = kInteger,
       .min = 1,
       .max = 1000,
       .help = "Records step 0, this many log-spaced steps in each decade, and the last step."},
      {.name = "record_steps", .type = kIntegerList, .help = "Records these steps and the last."},
      {.name = "threshold",
       .type = kNumber,
       .min = -std::numeric_limits<double>::infinity(),
       .symbols = {"initial"},
       .help =
           "Measures the steps until each trial's metric first reaches this level. `initial` is "
           "the trial's first record."},
      {.name = "threshold_metric",
       .type = kString,
       .help = "The metric that `threshold` applies to; by default the main one."},
      {.name = "threshold_direction",
       .type = kEnum,
       .symbols = {"below", "above"},
       .help = "The side of `threshold` to reach; by default the metric's better side."},
      {.name = "select",
       .type = kStringList,
       .scope = kExperiment,
       .help =
           "Swept keys whose best value is chosen, on separate trials, for each `[[variant]]` and "
           "each value of the other swept keys."},
      {.name = "select_by",
       .type = kString,
       .scope = kExperiment,
       .help = "The measure, or the metric at its last record, that `select` compares; by default "
               "`steps_to_threshold` if there is a `threshold`, and else the main metric."},
      {.name = "select_on",
       .type = kEnum,
       .scope = kExperiment,
       .symbols = {"trials", "validation"},
       .help = "With `validation`, the separate trials are also scored on the validation split. "
               "That is the default for a network that is scored on the test split."},
  };
  return keys;
}

}  // namespace learnsim
