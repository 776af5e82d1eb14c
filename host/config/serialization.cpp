// Serializes an experiment's document and overrides to a table, and rebuilds the experiment from
// it.
#include <utility>

#include "host/base/errors.h"
#include "host/config/expand.h"
#include "host/config/experiment.h"
#include "host/config/inputs.h"
#include "host/config/validate.h"

namespace learnsim {
namespace {

// The table was read from storage, so it may be corrupt.
template <typename T>
const T& get_serialized_value(const Value* value) {
  const T* typed = std::get_if<T>(value);
  if (!typed) throw InputError("the stored experiment is damaged; run it again from its file");
  return *typed;
}

template <typename T>
const T& get_serialized_field(const Table& table, std::string_view name) {
  return get_serialized_value<T>(find_value(table, name));
}

}  // namespace

Table serialize_experiment(const Experiment& experiment) {
  const ExperimentInputs& inputs = *experiment.inputs;
  // Line numbers are needed for error messages, and they determine the order of a sweep's dotted
  // keys.
  List lines;
  for (const auto& [path, line] : inputs.document.lines) {
    lines.emplace_back(
        Table{{"path", List(path.begin(), path.end())}, {"line", std::int64_t{line}}});
  }
  List overrides;
  for (const Override& key_override : inputs.raw_overrides) {
    Table table = {
        {"option", key_override.option}, {"key", key_override.key}, {"text", key_override.text}};
    if (!std::holds_alternative<std::monostate>(key_override.value))
      table.emplace_back("value", key_override.value);
    overrides.emplace_back(std::move(table));
  }
  Table serialized = {{"source", experiment.source},
                      {"document_name", inputs.document.source},
                      {"document", inputs.document.root},
                      {"lines", std::move(lines)},
                      {"overrides", std::move(overrides)}};
  if (inputs.source) serialized.emplace_back("model_source", inputs.source->serialize());
  return serialized;
}

Experiment rebuild_experiment(const Table& serialized, std::span<const Override> overrides,
                              std::span<const Schema> schemas) {
  Document document = {get_serialized_field<std::string>(serialized, "document_name"),
                       get_serialized_field<Table>(serialized, "document"),
                       {}};
  for (const Value& item : get_serialized_field<List>(serialized, "lines")) {
    const auto& table = get_serialized_value<Table>(&item);
    KeyPath path;
    for (const Value& name : get_serialized_field<List>(table, "path"))
      path.push_back(get_serialized_value<std::string>(&name));
    document.lines[path] =
        static_cast<std::uint32_t>(get_serialized_field<std::int64_t>(table, "line"));
  }
  std::vector<Override> all_overrides;
  for (const Value& item : get_serialized_field<List>(serialized, "overrides")) {
    const auto& table = get_serialized_value<Table>(&item);
    const Value* value = find_value(table, "value");
    all_overrides.push_back({get_serialized_field<std::string>(table, "option"),
                             get_serialized_field<std::string>(table, "key"),
                             get_serialized_field<std::string>(table, "text"),
                             value ? *value : Value()});
  }
  all_overrides.append_range(overrides);
  // Even if the table has no source, the document's `source` must not be executed.
  const Table no_source;
  const SourceOptions source_options = {
      .serialized = find_value(serialized, "model_source") != nullptr
                        ? &get_serialized_field<Table>(serialized, "model_source")
                        : &no_source};
  Experiment experiment = expand_experiment(
      validate_document(std::move(document), all_overrides, schemas, source_options));
  experiment.source = get_serialized_field<std::string>(serialized, "source");
  return experiment;
}

}  // namespace learnsim
