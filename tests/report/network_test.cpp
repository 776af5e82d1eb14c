// The figures and tables of the network model.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "host/io/result_tables.h"
#include "host/io/table_csv.h"
#include "host/report/html.h"
#include "host/report/terminal_table.h"
#include "host/study/model_figures.h"

namespace learnsim {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

// The 97.5% quantile of Student's t with 15 degrees of freedom.
constexpr double kStudentT15 = 2.131;

Summary make_summary(double mean) { return {16, 0, 0, mean, 0.01, 0.04, mean, mean, mean}; }

// The phases train class 0, then class 10, class 20 and so on, for 100 steps each. The accuracy on
// phase P is P/100 + step/10,000, and on class K it is K/100.
VariantResults make_network_variant(const std::string& name, int phase_count) {
  VariantResults variant;
  variant.name = name;
  variant.settings = {{"mechanism_steps", std::int64_t{30}},
                      {"phase", List{Table{{"rate", 0.1}}, Table{{"rate", 0.05}}}}};
  variant.verdict.reason = "There is no theory.";
  std::vector<std::int64_t> seen_classes;
  for (std::int64_t k = 0; k < phase_count; ++k) {
    variant.phases.push_back({100 * k, 100 * (k + 1), {10 * k}, seen_classes, {10 * k}});
    seen_classes.push_back(10 * k);
  }
  for (int step = 0; step <= 100 * phase_count; step += 50) {
    variant.curve.push_back({step, "accuracy", make_summary(0.5)});
    variant.curve.push_back({step, "loss", make_summary(2)});
    for (int k = 0; k < phase_count; ++k) {
      variant.curve.push_back(
          {step, fmt::format("accuracy_class_{}", 10 * k), make_summary(k / 10.0)});
      variant.curve.push_back({step, fmt::format("accuracy_phase_{}", k + 1),
                               make_summary((k + 1) / 100.0 + step / 1e4)});
    }
  }
  for (int phase = 2; phase <= phase_count; ++phase) {
    for (const auto& [stem, mean] : {std::pair{"half_life", 20.0},
                                     {"old_at_new_50", 0.8},
                                     {"old_at_new_90", 0.6},
                                     {"usage_rank_1", 0.25},
                                     {"usage_rank_10", 0.75},
                                     {"weight_change_rank_1", 3}}) {
      variant.measures.push_back({fmt::format("{}_phase_{}", stem, phase), make_summary(mean)});
    }
  }
  variant.measures.push_back({"false_alarms", make_summary(2)});
  return variant;
}

// Three trials of the variant "rs" never reach 90% accuracy on the new classes.
Results make_network_results(int phase_count) {
  Results results;
  results.model = "network";
  results.trial_count = 16;
  results.compare_to = "none";
  results.variants = {make_network_variant("none", phase_count),
                      make_network_variant("rs", phase_count)};
  for (Measure& measure : results.variants[1].measures) {
    Summary difference = make_summary(0.125);
    if (measure.name.starts_with("old_at_new_90")) {
      measure.summary = {.trial_count = 13, .missing_count = 3, .median = 0.6, .censored_count = 3};
      difference = {.trial_count = 13, .missing_count = 3};
    }
    results.variants[1].comparisons.push_back(
        {measure.name, std::nullopt, 0, 0, difference, {0.1, 0.15}});
  }
  return results;
}

// The accuracy on task J after phase I is J/10 + I/100. "joint" is the variant that has these
// accuracies for the last phase only.
Results make_task_results(int task_count) {
  Results results = make_network_results(1);
  results.variants = {make_network_variant("none", task_count), make_network_variant("joint", 1)};
  for (VariantResults& variant : results.variants) {
    const bool joint = variant.name == "joint";
    variant.settings = {{"scenario", std::string("task")}};
    variant.measures = {{"final_accuracy", make_summary(joint ? 0.875 : 0.75)}};
    if (!joint) variant.measures.push_back({"forgetting_from_best", make_summary(0.25)});
    for (int task = 1; task <= task_count; ++task) {
      const std::int64_t end = variant.phases.back().end_step;
      variant.curve.push_back(
          {end, fmt::format("accuracy_task_{}", task), make_summary(task / 100.0)});
      for (int phase = joint ? task_count : 1; phase <= task_count; ++phase) {
        variant.measures.push_back({fmt::format("accuracy_task_{}_after_phase_{}", task, phase),
                                    make_summary(task / 10.0 + phase / 100.0)});
      }
    }
    variant.curve.push_back({variant.phases.back().end_step, "accuracy_seen", make_summary(0.625)});
  }
  results.variants[1].comparisons = {
      {"final_accuracy", std::nullopt, 0, 0, make_summary(0.125), {0.1, 0.15}}};
  return results;
}

Figure find_figure(const Results& results, std::string_view name) {
  const std::vector<Figure> figures = make_figures(results);
  return figures.at(std::ranges::find(figures, name, &Figure::name) - figures.begin());
}

Points find_points(const Panel& panel, Mark mark, Style style) {
  const auto match = std::ranges::find_if(panel.series, [&](const Series& series) {
    return series.mark == mark && series.style == style;
  });
  return match == panel.series.end() ? Points{} : match->points;
}

auto is_point_at(double x, double y) {
  return testing::AllOf(Field(&Point::x, x), Field(&Point::y, testing::DoubleNear(y, 1e-12)));
}

TEST(NetworkFigures, HighlightTheNewClassAndMarkTheSwitch) {
  const Figure figure = find_figure(make_network_results(2), "class_accuracy");
  ASSERT_THAT(figure.panels, ElementsAre(Field(&Panel::title, "none"), Field(&Panel::title, "rs")));
  const Panel& panel = figure.panels[1];
  EXPECT_THAT(find_points(panel, Mark::kThinLine, kNeutralStyle).at(4), is_point_at(200, 0));
  EXPECT_THAT(find_points(panel, Mark::kLine, 1).at(4), is_point_at(200, 0.1));
  EXPECT_THAT(panel.series, ElementsAre(Field(&Series::label, "0"), Field(&Series::label, "10")));
  EXPECT_THAT(panel.guides, ElementsAre(Field(&Guide::x, 100)));
  EXPECT_THAT(to_svg(figure), HasSubstr(">10</text>"));
}

TEST(NetworkFigures, CountStepsFromEachVariantsPhaseSwitch) {
  Results results = make_network_results(2);
  results.variants[1].phases[0].end_step = results.variants[1].phases[1].start_step = 150;
  const std::vector<Panel> panels = find_figure(results, "after_switch").panels;
  EXPECT_THAT(find_points(panels.at(0), Mark::kLine, 0),
              ElementsAre(is_point_at(0, 0.02), is_point_at(50, 0.025), is_point_at(100, 0.03)));
  EXPECT_THAT(find_points(panels.at(1), Mark::kLine, 1),
              ElementsAre(is_point_at(0, 0.035), is_point_at(50, 0.04)));
  EXPECT_NEAR(find_points(panels[0], Mark::kBand, 0).at(0).high, 0.02 + 0.01 * kStudentT15, 1e-5);
}

TEST(NetworkFigures, AverageTheOldClassesOfSeveralPhasesWithoutAnInterval) {
  const Panel old = find_figure(make_network_results(4), "after_switch").panels.at(4);
  EXPECT_THAT(find_points(old, Mark::kLine, 0).at(1), is_point_at(50, (0 + 0.1 + 0.2) / 3));
  EXPECT_TRUE(find_points(old, Mark::kBand, 0).empty());
}

TEST(NetworkFigures, MarkAccuracyLevelsThatSomeTrialsNeverReach) {
  const Figure figure = find_figure(make_network_results(2), "old_against_new");
  const Panel& means = figure.panels.at(0);
  EXPECT_THAT(find_points(means, Mark::kMarker, 0),
              ElementsAre(is_point_at(0.5, 0.8), is_point_at(0.9, 0.6)));
  EXPECT_THAT(find_points(means, Mark::kMarker, 1), ElementsAre(is_point_at(0.5, 0.8)));
  EXPECT_THAT(find_points(means, Mark::kHollowMarker, 1), ElementsAre(is_point_at(0.9, 0.6)));
  EXPECT_NEAR(find_points(figure.panels.at(1), Mark::kBand, 1).at(0).low,
              0.125 - 0.01 * kStudentT15, 1e-5);
  EXPECT_THAT(figure.caption, HasSubstr("“rs” in phase 2, 3 at 90%"));
}

TEST(NetworkFigures, ShowUnitUsageAndWeightChangeByRank) {
  const Figure figure = find_figure(make_network_results(2), "mechanism");
  EXPECT_THAT(find_points(figure.panels.at(0), Mark::kMarker, 1),
              ElementsAre(is_point_at(1, 0.25), is_point_at(10, 0.75)));
  EXPECT_THAT(find_points(figure.panels.at(1), Mark::kMarker, 1), ElementsAre(is_point_at(1, 3)));
  EXPECT_THAT(to_svg(figure), HasSubstr(">Over the first 30 steps"));
}

TEST(NetworkFigures, ShowOnlyLearningCurvesForOnePhase) {
  const std::vector<Figure> figures = make_figures(make_network_results(1));
  ASSERT_THAT(figures, ElementsAre(Field(&Figure::name, "learning_curves"),
                                   Field(&Figure::name, "class_accuracy")));
  EXPECT_THAT(find_points(figures[0].panels.at(1), Mark::kLine, 0).at(2), is_point_at(100, 2));
}

TEST(NetworkFigures, StateWhichOfManySwitchesAreShown) {
  const Results results = make_network_results(23);
  const Figure figure = find_figure(results, "mechanism");
  ASSERT_EQ(figure.panels.size(), 8);
  EXPECT_EQ(find_points(figure.panels[0], Mark::kMarker, 0).size(),
            2);  // no points from phase 12 or 22
  for (const std::string& text : {to_svg(figure), format_summary_table(results)}) {
    EXPECT_THAT(text, HasSubstr("Of the 22 switches, this shows those to phases 2, 9, 16, 23."));
  }
}

TEST(TaskFigures, ReplaceSwitchFiguresInAScenario) {
  const auto has_name = [](const char* name) { return Field(&Figure::name, name); };
  const std::vector<Figure> figures = make_figures(make_task_results(23));
  ASSERT_THAT(figures, ElementsAre(has_name("methods"), has_name("accuracy_seen"),
                                   has_name("task_accuracy"), has_name("accuracy_matrix")));
  EXPECT_THAT(find_points(figures[1].panels.at(0), Mark::kMarker, 0),
              ElementsAre(is_point_at(2300, 0.625)));
  EXPECT_THAT(find_points(figures[2].panels.at(1), Mark::kLine, kStyleCount - 1),
              ElementsAre(is_point_at(100, 0.23)));
  EXPECT_THAT(to_svg(figures[2]), HasSubstr("Shows 10 of the 23 tasks."));
}

TEST(TaskFigures, PutEachMethodOnARowWithItsPairedInterval) {
  const std::vector<Panel> panels = find_figure(make_task_results(2), "methods").panels;
  ASSERT_EQ(panels.size(), 3);
  EXPECT_THAT(panels[0].y.categories, ElementsAre("joint", "none"));
  EXPECT_THAT(find_points(panels[0], Mark::kMarker, 0), ElementsAre(is_point_at(0.75, 1)));
  EXPECT_NEAR(find_points(panels[1], Mark::kLine, 1).at(1).x, 0.125 + 0.01 * kStudentT15, 1e-5);
  EXPECT_TRUE(find_points(panels[2], Mark::kMarker, 1).empty());
}

TEST(TaskFigures, HaveTheLastPhaseAtTheBottomOfTheMatrix) {
  const std::vector<Panel> panels = find_figure(make_task_results(2), "accuracy_matrix").panels;
  const auto has_cells = [](const std::vector<double>& values) {
    return testing::Pointwise(testing::NanSensitiveDoubleEq(), values);
  };
  EXPECT_THAT(panels.at(0).y.categories, ElementsAre("2", "1"));
  EXPECT_THAT(panels[0].heat_map.values, has_cells({0.12, 0.22, 0.11, 0.21}));
  EXPECT_THAT(panels.at(1).heat_map.values, has_cells({0.12, 0.22, kNoValue, kNoValue}));
}

TEST(NetworkTables, ShowTheMeasuresOverTheTasks) {
  EXPECT_THAT(format_summary_table(make_task_results(9)),
              testing::EndsWith("Over the tasks, mean [95% interval]:\n"
                                "variant        final_accuracy  forgetting_from_best\n"
                                "none     0.750 [0.729, 0.771]  0.250 [0.229, 0.271]\n"
                                "joint    0.875 [0.854, 0.896]                     -\n"));
  EXPECT_THAT(render_report_html(make_task_results(2), {}),
              HasSubstr(">+0.125<small>0.1 to 0.15</small>"));
}

TEST(NetworkFigures, HandleAnyMixtureOfVariants) {
  std::mt19937 random(4);
  for (int i = 0; i < 40; ++i) {
    Results results = make_network_results(2);
    results.variants.resize(1 + random() % 12);
    for (VariantResults& variant : results.variants) {
      const auto make_results = random() % 3 == 0 ? make_task_results : make_network_results;
      variant = make_results(1 + static_cast<int>(random() % 6)).variants[random() % 2];
      variant.name = results.compare_to = "<u>";
      const auto should_drop = [&](const auto& /*item*/) { return random() % 4 < i % 5U; };
      std::erase_if(variant.curve, should_drop);
      std::erase_if(variant.measures, should_drop);
      for (Measure& measure : variant.measures) {
        if (should_drop(measure)) measure.summary = {.missing_count = 16};
        if (should_drop(measure))
          measure.name.insert(random() % measure.name.size(), "99999999999");
      }
    }
    std::string text = render_report_html(results, {});
    for (const Figure& figure : make_figures(results)) text += to_svg(figure);
    ASSERT_THAT(text, Not(HasSubstr("<u>"))) << i;
    ASSERT_THAT(text + format_summary_table(results), Not(testing::ContainsRegex("[^e]nan"))) << i;
  }
}

TEST(NetworkTables, ShowTheMainMeasuresAndNoVerdict) {
  EXPECT_EQ(
      format_summary_table(make_network_results(2)),
      "variant  step  mean accuracy ± sem      95% interval\n"
      "none      200           0.5 ± 0.01  0.4787 to 0.5213\n"
      "rs        200           0.5 ± 0.01  0.4787 to 0.5213\n"
      "\n"
      "After the switch to phase 2, mean [95% interval]:\n"
      "variant                half_life         old_at_new_90\n"
      "none     20.000 [19.979, 20.021]  0.600 [0.579, 0.621]\n"
      "rs       20.000 [19.979, 20.021]         median 0.6000 (3 censored)\n"
      "\n"
      "Over the whole run, mean [95% interval]:\n"
      "variant          false_alarms\n"
      "none     2.000 [1.979, 2.021]\n"
      "rs       2.000 [1.979, 2.021]\n"
      "\n"
      "A censored trial never crossed the level or raised an alarm within the phase. The mean "
      "is then unknown, and the median is given if it is known.\n");
}

TEST(NetworkTables, IncludePairedDifferencesInTheReport) {
  const std::string html = render_report_html(make_network_results(2), {});
  EXPECT_THAT(html, HasSubstr(">median 0.6000<small>3 censored</small>"));
  EXPECT_THAT(html, HasSubstr(">-<small>3 missing</small>"));
  EXPECT_THAT(html, HasSubstr("<dt>phase.2.rate</dt><dd>0.05</dd>"));
  EXPECT_THAT(html, Not(HasSubstr("theory")));
  EXPECT_THAT(html, Not(HasSubstr("usage_rank")));
}

TEST(NetworkTables, MeasuresCsvHasTheDocumentedColumns) {
  Results results = make_network_results(1);
  results.swept_keys = {"keep"};
  results.variants[0].swept_values = results.variants[1].swept_values = {0.5};
  results.variants[0].measures[0].summary = {14, 2, 5, 20, 0, 4, 15, 19, 27, 0, 2, 21, 22};
  results.variants[0].measures[0].median_interval = {16, kInfinity};
  results.variants[1].measures[0].summary = {.missing_count = 16};
  EXPECT_EQ(to_csv(make_measures_table(results)),
            "variant,measure,trials,missing,mean,sem,sd,q05,median,q95,diverged,survivor_mean,"
            "censored,restricted_mean,ci_low,ci_high,median_ci_low,median_ci_high,keep\n"
            "none,false_alarms,14,2,20,0,4,15,19,27,5,21,2,22,20,20,16,inf,0.5\n"
            "rs,false_alarms,0,16,,,,,,,0,,0,,,,,,0.5\n");
}

}  // namespace
}  // namespace learnsim
