// The columns of each CSV file, between the variant's name and the swept keys. The writer and the
// reader share these layouts: `visit_cell(name, field)` is called for each column in order. Version
// 3 of the results format appended the columns of visit_columns_since_version_3(), and version 4
// those of kIntervalColumns, which are derived from the rest and so are not read back.
// `survivor_mean` is the mean of the trials that did not diverge. A trial is censored if it ended
// before the measured event, and `restricted_mean` counts it at the censoring time.
#pragma once

#include <array>
#include <vector>

#include "host/results/estimates.h"
#include "host/results/results.h"

namespace learnsim {

// Visits the statistics columns of a Summary.
void visit_moments(auto& summary, auto& visit_cell) {
  visit_cell("mean", summary.mean);
  visit_cell("sem", summary.sem);
  visit_cell("sd", summary.sd);
  visit_cell("q05", summary.q05);
  visit_cell("median", summary.median);
  visit_cell("q95", summary.q95);
}

struct CurveLayout {
  using Row = CurvePoint;
  static constexpr auto kRows = &VariantResults::curve;
  static constexpr std::array kIntervalColumns = {"ci_low", "ci_high"};

  // Returns the intervals of kIntervalColumns, row by row.
  static std::vector<Interval> list_intervals(const VariantResults& variant) {
    return compute_curve_intervals(variant);
  }

  static void visit(auto& point, auto& /*baseline*/, auto& visit_cell) {
    visit_cell("step", point.step);
    visit_cell("metric", point.metric);
    visit_cell("trials", point.summary.trial_count);
    visit_moments(point.summary, visit_cell);
    visit_cell("theory", point.theory);
    visit_cell("theory_sd", point.theory_sd);
    visit_cell("z", point.z);
  }

  static void visit_columns_since_version_3(auto& point, auto& visit_cell) {
    visit_cell("diverged", point.summary.diverged_count);
    visit_cell("survivor_mean", point.summary.survivor_mean);
  }
};

struct ComparisonLayout {
  using Row = Comparison;
  static constexpr auto kRows = &VariantResults::comparisons;
  static constexpr std::array<const char*, 0> kIntervalColumns = {};  // its interval is stored

  static std::vector<Interval> list_intervals(const VariantResults& /*variant*/) { return {}; }

  static void visit(auto& comparison, auto& baseline, auto& visit_cell) {
    visit_cell("baseline", baseline);
    visit_cell("step", comparison.step);
    visit_cell("metric", comparison.metric);
    visit_cell("trials", comparison.difference.trial_count);
    visit_cell("missing", comparison.difference.missing_count);
    visit_cell("baseline_mean", comparison.baseline_mean);
    visit_cell("variant_mean", comparison.variant_mean);
    visit_cell("difference", comparison.difference.mean);
    visit_cell("sem", comparison.difference.sem);
    visit_cell("ci_low", comparison.interval.low);
    visit_cell("ci_high", comparison.interval.high);
    visit_cell("theory", comparison.theory);
  }

  static void visit_columns_since_version_3(auto& comparison, auto& visit_cell) {
    visit_cell("diverged", comparison.difference.diverged_count);
    visit_cell("final", comparison.is_final);
  }
};

struct MeasureLayout {
  using Row = Measure;
  static constexpr auto kRows = &VariantResults::measures;
  static constexpr std::array kIntervalColumns = {"ci_low", "ci_high", "median_ci_low",
                                                  "median_ci_high"};

  static std::vector<Interval> list_intervals(const VariantResults& variant) {
    std::vector<Interval> intervals;
    for (const Measure& measure : variant.measures)
      intervals.insert(intervals.end(),
                       {compute_measure_interval(variant, measure), measure.median_interval});
    return intervals;
  }

  static void visit(auto& measure, auto& /*baseline*/, auto& visit_cell) {
    visit_cell("measure", measure.name);
    visit_cell("trials", measure.summary.trial_count);
    visit_cell("missing", measure.summary.missing_count);
    visit_moments(measure.summary, visit_cell);
  }

  static void visit_columns_since_version_3(auto& measure, auto& visit_cell) {
    visit_cell("diverged", measure.summary.diverged_count);
    visit_cell("survivor_mean", measure.summary.survivor_mean);
    visit_cell("censored", measure.summary.censored_count);
    visit_cell("restricted_mean", measure.summary.restricted_mean);
  }
};

// Visits the cells of `row` for the columns that exist in the format version of `results`.
template <typename Layout>
void visit_row(const Results& results, auto& row, auto& baseline, auto& visit_cell) {
  Layout::visit(row, baseline, visit_cell);
  if (!results.has_legacy_format) Layout::visit_columns_since_version_3(row, visit_cell);
}

}  // namespace learnsim
