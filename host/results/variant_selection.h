// Lookups in Results, and the variant selection, table columns and notes that the terminal summary,
// the HTML report and the figures share.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/results/results.h"

namespace learnsim {

struct TextColumn {
  std::string heading;
  bool is_numeric = true;
  std::vector<std::string> cells = {};
  std::vector<std::string> details = {};  // secondary text, one per cell; may be empty
};

void add_row(std::vector<TextColumn>& columns, std::vector<std::string> cells);

// Pads each of `cells` with spaces to the width of the widest.
void pad_cells(std::vector<std::string>& cells, bool is_right_aligned);

// Removes each column, except the first, in which every cell is the missing-value placeholder.
void drop_blank_columns(std::vector<TextColumn>& columns);

// Returns at most `max_count` evenly spaced indices from 0 to `total_count` - 1, including both
// ends.
std::vector<std::size_t> select_evenly_spaced_indices(std::size_t total_count,
                                                      std::size_t max_count);

// The subset of the variants that a table shows.
struct VariantSelection {
  std::vector<const VariantResults*> variants;  // in experiment order, unless some are omitted
  std::string note;                             // describes the omitted variants, if any
  bool has_theory = false;                      // true if any variant, even omitted, has a theory
};

// Each of these two functions returns nullptr if `variant` has no entry called `name`.
const Summary* find_measure(const VariantResults& variant, std::string_view name);
const Comparison* find_comparison(const VariantResults& variant, std::string_view name);

struct MeasureTables {
  struct TitledTable {
    std::string title;
    std::vector<TextColumn> columns;
  };
  std::vector<TitledTable> tables;
  std::vector<std::string> notes;
};

const VariantResults& get_baseline(const Results& results);

// The points of every metric at the last step.
std::span<const CurvePoint> get_last_records(const VariantResults& variant);

// Returns the last record of the model's main metric, which for a built-in model is its first. It
// has no values if the variant lacks that metric.
CurvePoint get_last_record(const VariantResults& variant);

// Applies the rule for the variant's model: see host/statistics/verdict.h and user_verdict.h.
std::vector<bool> find_reliable_intervals(const VariantResults& variant);

// Whether it is known which direction of the main metric is better.
bool can_rank_variants(const Results& results);

// Sorts by the mean of get_last_record(). Variants whose mean is not finite come last.
std::vector<const VariantResults*> sort_best_first(const Results& results);

// Selects all variants if there are at most `max_count`. Otherwise selects `max_count` of them,
// best first or else evenly spaced, and gives up to half of the rows to variants that disagree with
// their theory.
VariantSelection select_variants(const Results& results, std::size_t max_count);

// Columns for each variant's name and last record and, if there is a theory, a final column for its
// verdict. Blank columns are omitted.
std::vector<TextColumn> make_verdict_columns(const VariantSelection& selection);

// The number of trials per variant, such as "4,096", or a range such as "0 to 512" if the variants
// differ.
std::string format_trial_counts(const Results& results);

// Notes stating that the results are partial or come from one shard. They must accompany the
// results wherever those are shown.
std::vector<std::string> get_partial_result_notes(const Results& results);

// get_partial_result_notes(), followed by notes on the evaluation split and on whether the numbers
// follow an earlier format's definitions.
std::vector<std::string> make_scope_notes(const Results& results);

// The notes that accompany every table and figure: make_scope_notes() and the diverged trials.
std::vector<std::string> make_result_notes(const Results& results);

// make_result_notes(), followed by notes on mixed device types and on whether target_rel_sem (the
// requested relative standard error of the mean) was met.
std::vector<std::string> make_run_notes(const Results& results);

// Returns `settings` with the list of phases replaced by dotted keys as used by --set, such as
// phase.2.rate.
Table flatten_phase_settings(const Table& settings);

bool is_unstable(const VariantResults& variant);

// Returns the mean and its standard error, such as "0.003719 ± 7.4e-06".
std::string format_mean_and_sem(const Summary& summary);

// Returns text such as "0.1 to 0.15".
std::string format_interval(const Interval& interval);

}  // namespace learnsim
