#include "host/io/legacy_v0_1.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

template <typename Number>
std::optional<Number> parse_whole_text(std::string_view text) {
  Number number = 0;
  const char* end = std::to_address(text.end());
  const auto [parse_end, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && parse_end == end ? std::optional(number) : std::nullopt;
}

// Returns a variant's value for a swept key. `cell` (from curves.csv) is untyped text, so `setting`
// (from summary.json) is preferred, unless it was resolved from a symbolic value such as "tau" and
// no longer matches `cell`.
Value parse_swept_value(const Value* setting, const std::string& cell) {
  if (setting != nullptr && (to_text(*setting) == cell || std::holds_alternative<List>(*setting))) {
    return *setting;
  }
  if (const auto number = parse_whole_text<double>(cell)) return *number;
  return cell;
}

std::set<std::int64_t> find_evaluated_classes(const VariantResults& variant) {
  constexpr std::string_view kPrefix = "accuracy_class_";
  std::set<std::int64_t> labels;
  for (const CurvePoint& point : variant.curve) {
    if (!point.metric.starts_with(kPrefix) || point.summary.trial_count == 0) continue;
    if (const auto label = parse_whole_text<std::int64_t>(point.metric.substr(kPrefix.size()))) {
      labels.insert(*label);
    }
  }
  return labels;
}

void require_rows(bool are_present, const VariantResults& variant) {
  if (are_present) return;
  throw InputError(fmt::format("rows of variant \"{}\" are missing, so it is truncated or edited",
                               sanitize_line(variant.name, kMaxQuotationLength)));
}

}  // namespace

List derive_swept_values(const VariantResults& variant, std::span<const std::string> keys,
                         std::span<const std::string> cells) {
  require_rows(!variant.curve.empty(), variant);
  const Table settings = flatten_phase_settings(variant.settings);
  List values;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    values.push_back(parse_swept_value(find_value(settings, keys[i]), cells[i]));
  }
  return values;
}

std::vector<PhaseOutline> derive_phases(const VariantResults& variant, const JsonField& settings) {
  const std::set<std::int64_t> evaluated_classes = find_evaluated_classes(variant);
  std::set<std::int64_t> trained_classes;
  std::int64_t end = 0;
  const auto make_outline = [&](const JsonField& keys) {
    PhaseOutline phase{end, end + keys["steps"].as_count()};
    keys["steps"].require(phase.end_step <= kMaxStoredCount, "at most 2^53 in total");
    end = phase.end_step;
    std::set<std::int64_t> phase_classes = evaluated_classes;
    if (keys.has_key("classes")) {
      const std::vector<std::int64_t> listed_classes =
          keys["classes"].map_items(&JsonField::as_integer);
      phase_classes = {listed_classes.begin(), listed_classes.end()};
    }
    for (const std::int64_t label : evaluated_classes) {
      if (phase_classes.contains(label)) {
        phase.classes.push_back(label);
        if (trained_classes.insert(label).second) phase.new_classes.push_back(label);
      } else if (trained_classes.contains(label)) {
        phase.old_classes.push_back(label);
      }
    }
    if (phase.new_classes.empty()) phase.new_classes = phase.classes;
    return phase;
  };
  if (!settings.has_key("phase")) return {make_outline(settings)};
  settings["phase"].require(!settings["phase"].as_list().empty(), "at least one phase");
  return settings["phase"].map_items(make_outline);
}

// A complete curve has a row for every metric at every recorded step, and always includes the last
// step.
void check_curves_complete(const Results& results) {
  for (const VariantResults& variant : results.variants) {
    const std::vector<CurvePoint>& curve = variant.curve;
    const Value* steps = find_value(variant.settings, "steps");
    const bool reaches_end = variant.phases.empty()
                                 ? steps != nullptr && *steps == Value(curve.back().step)
                                 : variant.phases.back().end_step == curve.back().step;
    require_rows(reaches_end && std::ranges::count(curve, curve.back().step, &CurvePoint::step) ==
                                    std::ranges::count(curve, curve[0].step, &CurvePoint::step),
                 variant);
  }
}

// If a variant has measures (per-trial scalars with no step), its comparisons end with the last
// measure. Otherwise it has one comparison for each curve point at a step that it shares with the
// baseline.
void check_comparisons_complete(const Results& results) {
  const VariantResults& baseline = get_baseline(results);
  const auto is_baseline_step = [&](const CurvePoint& point) {
    return std::ranges::binary_search(baseline.curve, point.step, {}, &CurvePoint::step);
  };
  for (const VariantResults& variant : results.variants) {
    if (&variant == &baseline) continue;
    const std::vector<Comparison>& rows = variant.comparisons;
    require_rows(variant.measures.empty()
                     ? std::ssize(rows) == std::ranges::count_if(variant.curve, is_baseline_step)
                     : !rows.empty() && rows.back().metric == variant.measures.back().name,
                 variant);
  }
}

}  // namespace learnsim
