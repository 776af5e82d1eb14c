#include "host/config/validate.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <utility>

#include "host/base/error_format.h"
#include "host/config/entries.h"
#include "host/config/key_validation.h"
#include "host/config/presets.h"
#include "host/config/sweep.h"

namespace learnsim {
namespace {

constexpr std::size_t kMaxPhases = 1000;

// Throws InputError if `name`, which is not a key, appears to mean a parameter of `source`.
void check_parameter_name(const ModelSource& source, std::string_view name,
                          std::string_view location) {
  std::vector<std::string_view> names;
  for (const Key& key : source.get_keys())
    names.push_back(key.name.substr(kParameterPrefix.size()));
  if (std::ranges::contains(names, name, to_lower_case)) {
    throw_input_error(
        location, name,
        fmt::format("is a parameter of {}; write it as {}{}", source.get_name(), kParameterPrefix,
                    *std::ranges::find(names, name, to_lower_case)));
  }
  if (name == kParametersTable)
    throw_input_error(location, name, "must be a table of values by name");
  if (!name.starts_with(kParameterPrefix)) return;
  const std::string_view leaf = name.substr(kParameterPrefix.size());
  const auto other_case = std::ranges::find(names, to_lower_case(leaf), to_lower_case);
  throw_input_error(
      location, name,
      fmt::format(
          "{} has no such parameter; {}", source.get_name(),
          other_case != names.end()
              ? fmt::format("did you mean {}? Names are case-sensitive", quote_excerpt(*other_case))
          : names.empty() ? "declare it in the dict `parameters`"
                          : suggest_name(leaf, names, "choose " + join_names(names, "or"))));
}

class DocumentValidator {
 public:
  DocumentValidator(const Document& document, std::span<const Schema> schemas,
                    const SourceOptions& source_options)
      : document_(document), schemas_(schemas), source_options_(source_options) {}

  ExperimentInputs validate_all(std::span<const Override> overrides) {
    std::vector<DocumentEntry> keys = list_entries(document_, {"", nullptr, {}, document_.source});
    const Schema& schema = choose_model(keys, overrides);
    if (schema.load_source != nullptr) load_source(schema, keys, overrides);
    read_defaults();

    const auto phases = extract_section(keys, "phase", overrides);
    const auto variants = extract_section(keys, "variant", overrides);
    const auto sweep = extract_section(keys, "sweep", overrides);
    if (phases) read_phases(*phases);
    for (const DocumentEntry& entry : keys) add_assignment(inputs_.file, entry, ValueLayer::kFile);
    if (variants) read_variants(*variants);
    if (inputs_.variants.empty()) inputs_.variants.push_back({"", document_.source, {}});
    if (sweep) read_sweep(*sweep, std::nullopt);
    for (const auto& [variant, variant_sweep] : variant_sweeps_) read_sweep(variant_sweep, variant);
    check_swept_keys_unset(inputs_);
    for (const Override& key_override : overrides) {
      if (!section_overrides_.contains(to_lower_case(key_override.key)))
        read_override(key_override);
    }
    inputs_.has_replaced_section = !section_overrides_.empty();
    return std::move(inputs_);
  }

 private:
  // Removes and returns the section `name`. If an override replaces it, the result has a path with
  // no line number.
  std::optional<DocumentEntry> extract_section(std::vector<DocumentEntry>& source_entries,
                                               const std::string& name,
                                               std::span<const Override> overrides) {
    std::optional<DocumentEntry> extracted = extract_entry(source_entries, name);
    for (const Override& key_override : overrides) {
      if (to_lower_case(key_override.key) != name) continue;
      extracted = {name,
                   &(section_overrides_[name] = get_override_value(key_override)),
                   {"", name},
                   key_override.option};
    }
    return extracted;
  }

  // The tables of [[variant]] or [[phase]].
  std::vector<DocumentEntry> list_section_tables(const DocumentEntry& entry) const {
    const auto* list = std::get_if<List>(entry.value);
    const auto is_table = [](const Value& item) { return std::holds_alternative<Table>(item); };
    if (!list || !std::ranges::all_of(*list, is_table)) {
      throw_input_error(
          entry.location, entry.name,
          entry.location == kKeywordArgument
              ? fmt::format("must be a list of dicts, one for each {}", entry.name)
              : fmt::format("must be a list of tables; in a file, start each with the line "
                            "[[{}]], in double brackets",
                            entry.name));
    }
    std::vector<DocumentEntry> result;
    result.reserve(list->size());
    for (const Value& item : *list)
      result.push_back(make_child_entry(document_, entry, std::to_string(result.size()), item));
    return result;
  }

  // Reads a key that is needed before the other keys are known.
  Assignment read_early_key(std::string_view name, const std::vector<DocumentEntry>& keys,
                            std::span<const Override> overrides) const {
    const Key& key = inputs_.keys[*inputs_.find_key(name)];
    Assignment assignment = {key.default_value, ValueLayer::kDefault, document_.source};
    if (const auto entry = std::ranges::find(keys, name, &DocumentEntry::name); entry != keys.end())
      assignment = {*entry->value, ValueLayer::kFile, entry->location};
    for (const Override& key_override : overrides) {
      if (to_lower_case(key_override.key) != name) continue;
      assignment = {get_override_value(key, key_override), ValueLayer::kOverride,
                    key_override.option};
    }
    if (std::holds_alternative<std::monostate>(assignment.value)) {
      throw_input_error(assignment.location, name,
                        fmt::format("is missing, and the {} model needs it. {}", model_, key.help));
    }
    assignment.value = validate_value(key, assignment.value, assignment.location, name);
    return assignment;
  }

  const Schema& choose_model(const std::vector<DocumentEntry>& keys,
                             std::span<const Override> overrides) {
    inputs_.keys = get_common_keys_for_models(schemas_);
    model_ = std::get<std::string>(read_early_key("model", keys, overrides).value);
    const Schema& schema = *std::ranges::find(schemas_, model_, &Schema::model);
    inputs_.keys.append_range(schema.keys);
    return schema;
  }

  // Declares the source's keys, and prepends its default entries to `keys`.
  void load_source(const Schema& schema, std::vector<DocumentEntry>& keys,
                   std::span<const Override> overrides) {
    const Assignment source = read_early_key(kSourceKey, keys, overrides);
    std::filesystem::path path = std::get<std::string>(source.value);
    if (source.layer == ValueLayer::kFile && !find_source_preset(path.string()))
      path = document_.directory / path;
    inputs_.source = schema.load_source(path.string(), source_options_);
    inputs_.keys.append_range(inputs_.source->get_keys());
    source_defaults_ = select_defaults(inputs_.source->get_defaults(), keys);
    const std::string location = inputs_.source->get_name() + ": experiment";
    keys.insert_range(keys.begin(),
                      list_entries(document_, {"", &source_defaults_, {""}, location}));
  }

  void read_defaults() {
    for (std::size_t index = 0; index < inputs_.keys.size(); ++index) {
      const Key& key = inputs_.keys[index];
      if (std::holds_alternative<std::monostate>(key.default_value)) continue;
      auto value = key.name == "model" ? Value(model_) : try_coerce_value(key, key.default_value);
      if (!value) throw std::logic_error(fmt::format("{} has an invalid default value", key.name));
      inputs_.defaults[{0, index}] = {std::move(*value), ValueLayer::kDefault, document_.source};
    }
  }

  [[noreturn]] void throw_unknown_key_error(std::string_view name,
                                            std::string_view location) const {
    if (inputs_.source) check_parameter_name(*inputs_.source, name, location);
    for (const Schema& schema : schemas_) {
      if (!std::ranges::contains(schema.keys, name, &Key::name)) continue;
      throw_input_error(
          location, name,
          fmt::format("is a key of the {0} model, not the {1} model; remove it, or set "
                      "model = \"{0}\"",
                      schema.model, model_));
    }
    std::vector<std::string_view> names;
    names.reserve(inputs_.keys.size());
    for (const Key& key : inputs_.keys) names.push_back(key.name);
    for (const std::string_view section_name : {"variant", "phase", "sweep"}) {
      if (name == section_name) {
        throw_input_error(location, name,
                          "can only start a section of the file; a phase's key is phase.N.KEY");
      }
      names.push_back(section_name);
    }
    throw_input_error(
        location, "unknown key " + quote_excerpt(name),
        suggest_name(name, names,
                     fmt::format("`learnsim keys` lists those of the {} model", model_)));
  }

  KeyAddress parse_key_address(std::string_view name, std::string_view location,
                               ValueLayer layer) const {
    std::size_t phase = 0;
    std::string_view leaf = name;
    if (name.starts_with(kPhasePrefix)) {
      leaf.remove_prefix(kPhasePrefix.size());
      const auto [end, error] = std::from_chars(leaf.begin(), leaf.end(), phase);
      if (error != std::errc() || phase == 0 || end == leaf.end() || *end != '.') {
        throw_input_error(location, quote_excerpt(name),
                          "write it as phase.N.KEY, with phases numbered from 1");
      }
      if (phase > inputs_.phase_count) {
        throw_input_error(
            location, quote_excerpt(name),
            fmt::format("there is no phase {}, as the experiment has {}; add a [[phase]] or "
                        "use a lower phase number",
                        phase, inputs_.phase_count));
      }
      leaf = std::string_view(end + 1, leaf.end());
    }
    const auto index = inputs_.find_key(leaf);
    if (!index) throw_unknown_key_error(leaf, location);
    check_scope(inputs_.keys[*index], phase > 0, location, layer);
    return {phase, *index};
  }

  static void check_scope(const Key& key, bool in_phase, std::string_view location,
                          ValueLayer layer) {
    if (key.scope == KeyScope::kExperiment &&
        (in_phase || layer == ValueLayer::kVariant || layer == ValueLayer::kSweep)) {
      throw_input_error(
          location, key.name,
          "has one value for the whole experiment; set it at the top, above every [section]");
    }
    if (in_phase && !is_phase_key(key)) {
      throw_input_error(
          location, key.name,
          "cannot differ between phases; set it at the top, above every [section], or in a "
          "[[variant]]");
    }
    if (!in_phase && key.scope == KeyScope::kPhaseOnly) {
      throw_input_error(
          location, key.name,
          fmt::format("belongs to a phase; set it in a [[phase]], or as phase.1.{}", key.name));
    }
  }

  void add_assignment(Assignments& assignments, const DocumentEntry& entry,
                      ValueLayer layer) const {
    const KeyAddress address = parse_key_address(entry.name, entry.location, layer);
    if (assignments.contains(address))
      throw_duplicate_key_error(entry, assignments.at(address).location);
    assignments[address] = {
        validate_value(inputs_.keys[address.key], *entry.value, entry.location, entry.name), layer,
        entry.location};
  }

  void read_phases(const DocumentEntry& phases) {
    if (std::ranges::none_of(inputs_.keys, is_phase_key)) {
      throw_input_error(
          phases.location, phases.name,
          fmt::format("the {} model has no phases; remove them, or set model = \"network\"",
                      model_));
    }
    const std::vector<DocumentEntry> tables = list_section_tables(phases);
    if (tables.size() > kMaxPhases) {
      throw_input_error(
          phases.location, phases.name,
          fmt::format("{} phases are too many; use at most {}", tables.size(), kMaxPhases));
    }
    for (const DocumentEntry& table : tables) {
      ++inputs_.phase_count;
      for (DocumentEntry& entry : list_entries(document_, table)) {
        entry.name = fmt::format("{}{}.{}", kPhasePrefix, inputs_.phase_count, entry.name);
        add_assignment(inputs_.file, entry, ValueLayer::kFile);
      }
    }
  }

  void read_variants(const DocumentEntry& variants) {
    for (const DocumentEntry& table : list_section_tables(variants)) {
      std::vector<DocumentEntry> keys = list_dotted_entries(document_, table);
      const auto name = extract_entry(keys, "name");
      const auto* text = name ? std::get_if<std::string>(name->value) : nullptr;
      const std::string& location = name ? name->location : table.location;
      if (!text || text->find_first_not_of(' ') == std::string::npos) {
        throw_input_error(location, "name",
                          "each [[variant]] needs a name in quotes, such as name = \"slow\"");
      }
      if (const auto sweep = extract_entry(keys, "sweep"))
        variant_sweeps_.emplace(inputs_.variants.size(), *sweep);
      VariantDefinition variant{*text, location, {}};
      for (const DocumentEntry& entry : keys)
        add_assignment(variant.assignments, entry, ValueLayer::kVariant);
      inputs_.variants.push_back(std::move(variant));
    }
  }

  void read_sweep(const DocumentEntry& sweep, std::optional<std::size_t> variant) {
    if (!std::holds_alternative<Table>(*sweep.value)) {
      throw_input_error(
          sweep.location, sweep.name,
          sweep.location == kKeywordArgument ? R"(must be a dict, as in {"sigma": [0.1, 0.2]})"
          : variant
              ? "must be a table of keys; write each as sweep.KEY = [...]"
              : "must be one table of keys; in a file, start it with the line [sweep], in single "
                "brackets");
    }
    std::map<KeyAddress, std::string> swept_locations;
    for (const DocumentEntry& entry : list_dotted_entries(document_, sweep)) {
      std::vector<KeyAddress> addresses;
      for (const std::string& name : split_key_names(entry.name)) {
        const KeyAddress address =
            addresses.emplace_back(parse_key_address(name, entry.location, ValueLayer::kSweep));
        if (!swept_locations.emplace(address, entry.location).second)
          throw_duplicate_key_error(entry, swept_locations.at(address));
      }
      add_sweep_axis(inputs_, variant, addresses, *entry.value, entry.location, entry.name);
    }
  }

  void read_override(const Override& key_override) {
    const std::string name = normalize_key_name(key_override.key);
    const KeyAddress address = parse_key_address(name, key_override.option, ValueLayer::kOverride);
    const Key& key = inputs_.keys[address.key];
    inputs_.overrides[address] = {
        validate_value(key, get_override_value(key, key_override), key_override.option, name),
        ValueLayer::kOverride, key_override.option};
  }

  const Document& document_;
  std::span<const Schema> schemas_;
  const SourceOptions& source_options_;
  std::string model_;
  Value source_defaults_;
  std::map<std::string, Value> section_overrides_;  // the overrides that replace sections, by name
  std::map<std::size_t, DocumentEntry> variant_sweeps_;  // by index of the [[variant]]
  ExperimentInputs inputs_;
};

}  // namespace

ExperimentInputs validate_document(Document document, std::span<const Override> overrides,
                                   std::span<const Schema> schemas,
                                   const SourceOptions& source_options) {
  std::vector<Override> all_overrides = extract_overrides(document);
  all_overrides.append_range(overrides);
  ExperimentInputs inputs = DocumentValidator(document, schemas, source_options)
                                .validate_all(flatten_overrides(all_overrides));
  inputs.document = std::move(document);
  inputs.raw_overrides = std::move(all_overrides);
  return inputs;
}

}  // namespace learnsim
