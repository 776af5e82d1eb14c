#include "host/models/network/data_choice.h"

#include <algorithm>

namespace learnsim {
namespace {

// Returns an empty vector if `key` is not set.
std::vector<double> read_number_or_list(const Settings& settings, std::string_view key) {
  if (!settings.is_specified(key)) return {};
  if (!settings.is_list(key)) return {settings.get_number(key)};
  const DoubleArray numbers = settings.get_double_array(key);
  return {numbers.get_items().begin(), numbers.get_items().end()};
}

}  // namespace

std::vector<Key> make_data_keys() {
  using enum KeyType;
  return {
      {.name = "dataset",
       .type = kString,
       .default_value = "mnist",
       .help =
           "A known name (`learnsim data` lists them), or the path of a CSV, .npz or .npy file, "
           "or of a directory of IDX files."},
      {.name = "target_column",
       .type = kStringOrInteger,
       .help = "In a single table, the column of labels: its name, or its index from 0 (-1 is the "
               "last). "
               "By default one named `label`, or else the last."},
      {.name = "targets",
       .type = kEnum,
       .default_value = "classes",
       .symbols = {"classes", "real"},
       .help = "`real` is regression: the labels are numbers, and each has a linear output."},
      {.name = "target_offset",
       .type = kNumberOrDoubleArray,
       .min = -1e38,
       .max = 1e38,
       .help =
           "`real`: an output learns (value − `target_offset`) / `target_scale`. One number, or "
           "one for each target; by default the training split's mean."},
      {.name = "target_scale",
       .type = kNumberOrDoubleArray,
       .max = 1e38,
       .exclude_min = true,
       .help = "`real`: by default the training split's standard deviation."},
      {.name = "test_share",
       .type = kNumber,
       .max = 0.9,
       .exclude_min = true,
       .help = "Of data that has no test split, the share of each class that makes one. By default "
               "0.2."},
      {.name = "class_names",
       .type = kString,
       .help = "Recorded in the summary, and never set: the text of each label, in the order of "
               "the classes' numbers."},
      {.name = "normalize",
       .type = kEnum,
       .symbols = {kNormalizationNames.begin(), kNormalizationNames.end()},
       .help = "How `feature_offset` and `feature_scale` are fitted to the training split. By "
               "default `max` "
               "for integers within 0 to 255 and for values within 0 to 1, unless a table's "
               "features differ widely in scale, and otherwise "
               "`standardize`."},
      {.name = "feature_offset",
       .type = kNumberOrDoubleArray,
       .min = -1e38,
       .max = 1e38,
       .help = "A normalized feature is (value − `feature_offset`) / `feature_scale`. One number, "
               "or one for each feature; by default fitted."},
      {.name = "feature_scale",
       .type = kNumberOrDoubleArray,
       .max = 1e38,
       .exclude_min = true,
       .help = "See `feature_offset`."},
      {.name = "evaluate_on",
       .type = kEnum,
       .default_value = "test",
       .symbols = {"test", "validation"},
       .help = "`validation` holds images back from training and scores those, for tuning."},
      {.name = "validation_share",
       .type = kNumber,
       .default_value = 0.1,
       .max = 0.9,
       .exclude_min = true,
       .help = "The share held back: the last of each class's training images, rounded up."},
      {.name = "padding",
       .type = kInteger,
       .default_value = 0,
       .max = 100,
       .help = "Black pixels to add on each side of an image. 2 makes 28 × 28 into 32 × 32."},
      {.name = "pixel_mean",
       .type = kNumber,
       .default_value = 0.0,
       .max = 1,
       .help = "An input is (normalized feature − `pixel_mean`) / `pixel_sd`, in the padding too."},
      {.name = "pixel_sd",
       .type = kNumber,
       .default_value = 1.0,
       .min = 1e-3,
       .max = 1e3,
       .help = "See `pixel_mean`."},
  };
}

DataChoice read_data_choice(const Settings& settings, bool has_evaluation) {
  DataChoice choice = {settings.get_string("dataset")};
  if ((has_evaluation || settings.is_specified("evaluate_on")) &&
      settings.get_string("evaluate_on") == "validation") {
    choice.validation_share = settings.get_number("validation_share");
  }
  if (settings.is_specified("class_names")) {
    settings.throw_key_error("class_names",
                             "is read from the data; remove it, and give the data text labels");
  }
  if (settings.is_specified("target_column"))
    choice.table.target_column = settings.get_string("target_column");
  if (settings.is_specified("test_share"))
    choice.table.test_fraction = settings.get_number("test_share");
  if (settings.is_specified("normalize")) {
    choice.method = static_cast<NormalizationMethod>(
        std::ranges::find(kNormalizationNames, settings.get_string("normalize")) -
        kNormalizationNames.begin());
  }
  choice.configured_normalization = {read_number_or_list(settings, "feature_offset"),
                                     read_number_or_list(settings, "feature_scale")};
  if (settings.get_string("targets") == "real") {
    choice.table.target_kind = TargetKind::kReal;
    choice.configured_target_normalization = {read_number_or_list(settings, "target_offset"),
                                              read_number_or_list(settings, "target_scale")};
  }
  return choice;
}

}  // namespace learnsim
