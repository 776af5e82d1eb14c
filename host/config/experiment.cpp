#include "host/config/experiment.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <ranges>
#include <set>
#include <system_error>

#include "host/base/error_format.h"
#include "host/base/errors.h"
#include "host/config/document.h"
#include "host/config/expand.h"
#include "host/config/inputs.h"
#include "host/config/presets.h"
#include "host/config/validate.h"

namespace learnsim {
namespace {

// Suggests the preset name closest to `name`. If none is close, returns `prefix` and the command
// that lists the presets.
ErrorMessage suggest_preset(std::string_view name, std::string_view prefix) {
  const auto names =
      get_presets() | std::views::transform(&Preset::name) | std::ranges::to<std::vector>();
  const std::string suggestion = suggest_name(name, names, "");
  return suggestion.empty() ? format_message("{}{} lists them", {prefix, Command{"presets"}})
                            : ErrorMessage(suggestion);
}

// Reads in chunks, since the size of a pipe is unknown.
std::string read_experiment_file(const std::filesystem::path& path) {
  const auto throw_file_error = [&](const ErrorMessage& message) {
    throw InputError(format_message("{}: {}", {quote_excerpt(path.string()), message}));
  };
  std::error_code ignored;
  const auto type = std::filesystem::status(path, ignored).type();
  if (type == std::filesystem::file_type::not_found) {
    throw_file_error(format_message(
        "no preset or file has this name; {}",
        {suggest_preset(path.stem().string(), "check the path, or name a preset: ")}));
  }
  if (type == std::filesystem::file_type::directory) {
    throw_file_error("this is a directory; name a TOML file, a model's source file or a preset");
  }
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (file) {
    file.read(chunk.data(), chunk.size());
    text.append(chunk.data(), file.gcount());
    if (text.size() > kMaxExperimentMegabytes << 20) {
      throw_file_error(
          fmt::format("an experiment may be at most {} MB; check that this is the right file",
                      kMaxExperimentMegabytes));
    }
  }
  if (!file.eof()) {
    throw_file_error(fmt::format("cannot be read ({}); check its permissions",
                                 std::generic_category().message(errno)));
  }
  // A failed `learnsim presets NAME > FILE` leaves an empty file, which would silently run the
  // defaults.
  if (text.empty())
    throw_file_error("this file is empty; `learnsim presets NAME` prints one to start from");
  return text;
}

// A model's source, in a file or a preset, stands for a document that only names it.
Document load_document(std::string_view path, std::span<const Schema> schemas) {
  const Preset* preset = find_preset(path);
  if (preset && preset->source_suffix.empty())
    return read_toml(preset->text, fmt::format("preset {}", preset->name));
  for (const Schema& schema : schemas) {
    if (schema.source_suffix.empty() ||
        !to_lower_case(preset ? preset->source_suffix : path).ends_with(schema.source_suffix))
      continue;
    return {std::string(path),
            {{"model", std::string(schema.model)}, {std::string(kSourceKey), std::string(path)}},
            {}};
  }
  Document document = read_toml(read_experiment_file(path), path);
  document.directory = std::filesystem::path(path).parent_path();
  return document;
}

// Whether an override replaces a section or sets a model-specific key. The common keys, such as
// `trials`, do not change which keys a model reads.
bool overrides_model_key(const ExperimentInputs& inputs) {
  return inputs.has_replaced_section ||
         std::ranges::any_of(inputs.overrides, [](const auto& assignment) {
           return assignment.first.key >= get_common_keys().size();
         });
}

// A top-level key in the file is only the base value for the other layers, so it counts as used if
// a key of that name was read in any phase.
bool is_key_used(const ExperimentInputs& inputs, KeyAddress address, ValueLayer layer) {
  if (layer != ValueLayer::kFile || address.phase != 0)
    return inputs.used_addresses.contains(address);
  return std::ranges::contains(inputs.used_addresses, address.key, &KeyAddress::key);
}

}  // namespace

const Preset& get_preset(std::string_view name) {
  const Preset* preset = find_preset(name);
  if (!preset) {
    throw InputError(format_message("no preset is named {}; {}",
                                    {quote_excerpt(name), suggest_preset(name, "")}));
  }
  return *preset;
}

Experiment parse_experiment(std::string_view toml_text, std::string_view source,
                            std::span<const Override> overrides, std::span<const Schema> schemas) {
  return expand_experiment(validate_document(read_toml(toml_text, source), overrides, schemas, {}));
}

Experiment build_experiment(Table document, std::string_view source,
                            std::span<const Override> overrides, std::span<const Schema> schemas,
                            const SourceOptions& source_options) {
  return expand_experiment(validate_document({std::string(source), std::move(document), {}},
                                             overrides, schemas, source_options));
}

Experiment load_experiment(std::string_view name_or_path, std::span<const Override> overrides,
                           std::span<const Schema> schemas, const SourceOptions& source_options) {
  const Preset* preset = find_preset(name_or_path);
  Experiment experiment = expand_experiment(
      validate_document(load_document(preset ? preset->name : name_or_path, schemas), overrides,
                        schemas, source_options));
  if (!preset) return experiment;
  experiment.source = preset->name;
  if (std::error_code ignored; std::filesystem::is_regular_file(name_or_path, ignored)) {
    experiment.notes.push_back(
        fmt::format("this is the preset {0}, not the file of that name; write ./{0} for the file",
                    name_or_path));
  }
  return experiment;
}

std::vector<std::string> check_all_keys_used(const Experiment& experiment) {
  const ExperimentInputs& inputs = *experiment.inputs;
  std::vector<const Assignments*> layers = {&inputs.overrides, &inputs.file};
  for (const VariantDefinition& variant : inputs.variants) layers.push_back(&variant.assignments);
  for (const SweepAxis& axis : inputs.sweep)
    layers.push_back(&axis.list_all_points().front()->assignments);

  const bool allows_unused_keys = overrides_model_key(inputs);
  std::vector<std::string> notes;
  std::set<KeyAddress> reported_addresses;
  for (const Assignments* layer : layers) {
    for (const auto& [address, assignment] : *layer) {
      if (is_key_used(inputs, address, assignment.layer)) continue;
      const std::string name = inputs.format_key_name(address);
      if (allows_unused_keys &&
          !std::ranges::contains(inputs.raw_overrides, assignment.location, &Override::option)) {
        if (!reported_addresses.insert(address).second) continue;
        notes.push_back(
            fmt::format("{}: {}: no variant uses it in this run", assignment.location, name));
      } else if (address.phase == 0 && is_key_used(inputs, address, ValueLayer::kFile)) {
        throw_input_error(
            assignment.location, name,
            fmt::format("every phase overrides it; remove it, or set phase.N.{}", name));
      } else {
        throw_input_error(
            assignment.location, name,
            "no variant uses it with these settings; remove it, or see where it applies "
            "with `learnsim keys`");
      }
    }
  }
  return notes;
}

}  // namespace learnsim
