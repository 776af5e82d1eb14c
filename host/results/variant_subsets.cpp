#include "host/results/variant_subsets.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "host/base/errors.h"
#include "host/base/format.h"
#include "host/results/estimates.h"
#include "host/results/variant_selection.h"

namespace learnsim {
namespace {

constexpr std::string_view kNamePartSeparator = ", ";

bool is_selected_key(const Results& results, std::size_t key) {
  return std::ranges::contains(results.selection.keys, results.swept_keys[key]);
}

bool is_swept_value(const Value& value) { return !std::holds_alternative<std::monostate>(value); }

// Returns the label "key=value" of each of the variant's swept keys that is, or is not, selected.
std::vector<std::string> list_swept_labels(const Results& results, const VariantResults& variant,
                                           bool is_selected) {
  std::vector<std::string> labels;
  for (std::size_t key = 0; key < results.swept_keys.size(); ++key) {
    if (is_selected_key(results, key) == is_selected && is_swept_value(variant.swept_values[key]))
      labels.push_back(results.swept_keys[key] + "=" + to_text(variant.swept_values[key]));
  }
  return labels;
}

// The parts of the variant's name that all of its group share: its section, which may be empty, and
// the labels of the keys that are not selected.
std::vector<std::string> list_group_labels(const Results& results, const VariantResults& variant) {
  std::vector<std::string> labels = list_swept_labels(results, variant, /*is_selected=*/false);
  labels.insert(labels.begin(), get_section_name(results, variant));
  return labels;
}

std::vector<VariantList> group_candidates(const Results& results) {
  std::vector<VariantList> groups;
  std::map<std::vector<std::string>, std::size_t> group_indices;
  for (const VariantResults& variant : results.variants) {
    const auto [entry, is_new] =
        group_indices.emplace(list_group_labels(results, variant), groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(&variant);
  }
  return groups;
}

// A time is scored by its restricted mean, and any other censored measure by its median. A censored
// trial counts `extra_step_count` steps beyond its own length.
double get_selection_score(const VariantResults& variant, std::int64_t extra_step_count) {
  const Summary* scores = find_measure(variant, kSelectionScore);
  if (scores == nullptr) return kNoValue;
  if (scores->censored_count == 0) return scores->mean;
  return std::isnan(scores->restricted_mean) && scores->diverged_count == 0
             ? scores->median
             : scores->restricted_mean +
                   static_cast<double>(extra_step_count) *
                       static_cast<double>(scores->censored_count) /
                       static_cast<double>(scores->censored_count + scores->trial_count);
}

// Returns "lowest" or "highest" if the value of `key` in `best` ends the grid of `candidates`.
std::string_view find_grid_edge(const VariantResults& best, const VariantList& candidates,
                                std::size_t key) {
  const auto value = to_multiple(best.swept_values[key]);
  if (!value || std::isinf(value->factor)) return {};
  bool has_lower = false;
  bool has_higher = false;
  for (const VariantResults* candidate : candidates) {
    const auto other = to_multiple(candidate->swept_values[key]);
    if (!other || (other->symbol != value->symbol && !std::isinf(other->factor))) continue;
    has_lower |= other->factor < value->factor;
    has_higher |= other->factor > value->factor;
  }
  if (has_lower == has_higher) return {};
  return has_lower ? "highest" : "lowest";
}

BestVariant choose_best_variant(const Results& results, const VariantList& candidates) {
  // A trial that never reaches the threshold counts the longest candidate's steps, since otherwise
  // the shortest candidate would seem fastest.
  std::int64_t max_last_step = 0;
  for (const VariantResults* candidate : candidates)
    max_last_step = std::max(max_last_step, get_last_record(*candidate).step);
  const auto get_score = [&](const VariantResults& candidate) {
    return get_selection_score(candidate, results.selection.quantity == kStepsToThreshold
                                              ? max_last_step - get_last_record(candidate).step
                                              : 0);
  };
  std::vector<double> costs;
  for (const VariantResults* candidate : candidates) {
    const double score = get_score(*candidate);
    costs.push_back(!std::isfinite(score)                ? kInfinity
                    : results.selection.is_higher_better ? -score
                                                         : score);
  }
  const auto min_cost = std::ranges::min_element(costs);
  BestVariant best = {candidates[min_cost - costs.begin()], candidates.size()};
  best.score = get_score(*best.variant);
  best.is_decided = std::ranges::count(costs, *min_cost) == 1;
  for (std::size_t key = 0; best.is_decided && key < results.swept_keys.size(); ++key) {
    if (const std::string_view edge = find_grid_edge(*best.variant, candidates, key); !edge.empty())
      best.edges.push_back(fmt::format("{} {}", edge, results.swept_keys[key]));
  }
  return best;
}

// Whether `pattern` consists of some of `parts`, in any order. A part may contain the separator.
bool consists_of_parts(std::string_view pattern, std::vector<std::string> parts) {
  std::string remainder = fmt::format("{0}{1}{0}", kNamePartSeparator, pattern);
  for (std::string& part : parts) {
    part = fmt::format("{0}{1}{0}", kNamePartSeparator, part);
    if (const auto offset = remainder.find(part); offset != std::string::npos)
      remainder.replace(offset, part.size(), kNamePartSeparator);
  }
  return !pattern.empty() && remainder == kNamePartSeparator;
}

std::vector<std::string> list_name_parts(const Results& results, const VariantResults& variant) {
  std::vector<std::string> parts = list_group_labels(results, variant);
  parts.append_range(list_swept_labels(results, variant, /*is_selected=*/true));
  std::erase(parts, "");
  return parts;
}

[[noreturn]] void throw_unmatched_pattern(const Results& results, std::string_view pattern) {
  std::vector<std::string> parts;
  for (const VariantResults& variant : results.variants)
    parts.append_range(list_name_parts(results, variant));
  throw InputError(describe_unknown_name("variant", pattern, {parts.begin(), parts.end()}));
}

}  // namespace

VariantList list_variants(const Results& results) {
  VariantList variants;
  variants.reserve(results.variants.size());
  for (const VariantResults& variant : results.variants) variants.push_back(&variant);
  return variants;
}

std::string get_section_name(const Results& results, const VariantResults& variant) {
  const auto first_value = std::ranges::find_if(variant.swept_values, is_swept_value);
  if (first_value == variant.swept_values.end()) return variant.name;
  const std::string label_prefix =
      results.swept_keys[first_value - variant.swept_values.begin()] + "=";
  const std::size_t offset =
      variant.name.rfind(fmt::format("{}{}", kNamePartSeparator, label_prefix));
  return offset == std::string::npos && variant.name.starts_with(label_prefix)
             ? ""
             : variant.name.substr(0, offset);
}

std::optional<SymbolicMultiple> to_multiple(const Value& value) {
  if (const auto number = to_number(value)) return SymbolicMultiple{*number, "", ""};
  const auto* text = std::get_if<std::string>(&value);
  return text ? parse_symbolic_multiple(*text) : std::nullopt;
}

std::vector<BestVariant> find_best_variants(const Results& results) {
  std::vector<BestVariant> best_variants;
  if (results.selection.keys.empty()) return best_variants;
  for (const VariantList& candidates : group_candidates(results))
    best_variants.push_back(choose_best_variant(results, candidates));
  return best_variants;
}

std::string describe_selection(const SelectionCriterion& selection) {
  return sanitize_line(fmt::format(
      "the best {}, chosen by {} on separate trials{}", fmt::join(selection.keys, " and "),
      selection.quantity == kStepsToThreshold ? "the restricted mean of the steps"
                                              : selection.quantity,
      selection.uses_validation_split ? " and the validation split" : ""));
}

std::vector<std::string> make_selection_notes(std::span<const BestVariant> best_variants) {
  constexpr std::size_t kMaxNoteCount = 4;
  std::vector<std::string> notes;
  for (const BestVariant& best : best_variants) {
    const std::string name = sanitize_line(best.variant->name, kMaxQuotationLength);
    if (!best.is_decided) notes.push_back(fmt::format("Tied with another value: {}.", name));
    if (!best.edges.empty()) notes.push_back(fmt::format("At the edge of its grid: {}.", name));
  }
  if (const std::size_t note_count = notes.size(); note_count > kMaxNoteCount) {
    notes.resize(kMaxNoteCount - 1);
    notes.push_back(fmt::format("{} more best values are tied or at an edge: see best.csv.",
                                format_count(note_count - notes.size())));
  }
  return notes;
}

Results copy_variant_subset(const Results& results,
                            std::span<const VariantResults* const> variants) {
  Results subset;
  subset.title = results.title;
  subset.model = results.model;
  subset.user_model = results.user_model;
  subset.trial_count = results.trial_count;
  subset.compare_to = results.compare_to;
  subset.swept_keys = results.swept_keys;
  subset.is_partial = results.is_partial;
  subset.shard = results.shard;
  subset.has_legacy_format = results.has_legacy_format;
  for (const VariantResults* variant : variants) {
    VariantResults& copy = subset.variants.emplace_back(*variant);
    copy.saved_trials.clear();
    copy.saved_arrays.clear();
  }
  return subset;
}

Results keep_best_variants(const Results& results) {
  const VariantList variants(
      std::from_range, find_best_variants(results) | std::views::transform(&BestVariant::variant));
  Results best = copy_variant_subset(results, variants);
  // The labels of the selected keys move to the end of the name, where get_section_name() skips
  // them.
  for (VariantResults& variant : best.variants)
    variant.name = fmt::to_string(fmt::join(list_name_parts(results, variant), kNamePartSeparator));
  for (std::size_t key = results.swept_keys.size(); key-- > 0;) {
    if (!is_selected_key(results, key)) continue;
    const auto offset = static_cast<std::ptrdiff_t>(key);
    best.swept_keys.erase(best.swept_keys.begin() + offset);
    for (VariantResults& variant : best.variants)
      variant.swept_values.erase(variant.swept_values.begin() + offset);
  }
  return best;
}

Results filter_variants(const Results& results, std::span<const std::string> patterns) {
  VariantList variants;
  std::set<const VariantResults*> kept_variants;
  for (const std::string& pattern : patterns) {
    VariantList matches = list_variants(results);
    std::erase_if(matches, [&](const VariantResults* variant) {
      return variant->name != pattern &&
             !consists_of_parts(pattern, list_name_parts(results, *variant));
    });
    if (matches.empty()) throw_unmatched_pattern(results, pattern);
    for (const VariantResults* variant : matches) {
      if (kept_variants.insert(variant).second) variants.push_back(variant);
    }
  }
  Results subset = copy_variant_subset(results, variants);
  const bool splits_group = std::ranges::any_of(group_candidates(results), [&](const auto& group) {
    const auto is_kept = [&](const VariantResults* variant) {
      return kept_variants.contains(variant);
    };
    return std::ranges::any_of(group, is_kept) && !std::ranges::all_of(group, is_kept);
  });
  if (!splits_group) subset.selection = results.selection;
  return subset;
}

}  // namespace learnsim
