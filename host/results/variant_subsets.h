// Subsets of the variants of a result: those that a user names, and those with the best values of
// the selected keys. A section is a [[variant]] of the experiment file.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "host/config/multiple.h"
#include "host/results/results.h"

namespace learnsim {

using VariantList = std::vector<const VariantResults*>;

VariantList list_variants(const Results& results);

// The variant's name without the labels of its swept keys. It is empty in a sweep with no sections.
std::string get_section_name(const Results& results, const VariantResults& variant);

// A plain number becomes a SymbolicMultiple with an empty `symbol`.
std::optional<SymbolicMultiple> to_multiple(const Value& value);

// The best of the candidates that differ only in the selected keys.
struct BestVariant {
  const VariantResults* variant = nullptr;
  std::size_t candidate_count = 0;
  double score = kNoValue;
  // False if another candidate has the same score, as when no trial reaches the threshold, or if no
  // score is finite. `variant` is then the first of the best.
  bool is_decided = true;
  // Such as "highest rate", for each selected key whose best value ends its grid.
  std::vector<std::string> edges = {};
};

// Compares only the measure kSelectionScore. Returns nothing if no key is selected.
std::vector<BestVariant> find_best_variants(const Results& results);

// Returns text such as "the best rate, chosen by loss on separate trials".
std::string describe_selection(const SelectionCriterion& selection);

// Returns a one-line note for each of the first few `best_variants` that are undecided or at an
// edge.
std::vector<std::string> make_selection_notes(std::span<const BestVariant> best_variants);

// The three functions below return results for figures and tables, without the saved trials.

// Copies `variants`, which are from `results`, and selects no key.
Results copy_variant_subset(const Results& results,
                            std::span<const VariantResults* const> variants);

// Keeps the variants of find_best_variants(), as a sweep over the keys that are not selected.
Results keep_best_variants(const Results& results);

// Keeps the variants that match any of `patterns`, in the order of the patterns. A pattern is a
// variant's name, or some of its parts, as in "node, hidden=100". If that splits a group of
// candidates, no key is selected. Throws InputError for a pattern that matches nothing.
Results filter_variants(const Results& results, std::span<const std::string> patterns);

}  // namespace learnsim
