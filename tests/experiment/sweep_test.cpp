// Sweeps, symbolic multiples such as "20*tau", arrays of doubles, and experiments that are built
// from in-memory key-value tables.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "host/config/multiple.h"
#include "host/config/record_steps.h"
#include "tests/experiment/test_schema.h"

namespace learnsim {
namespace {

using Names = std::vector<std::string>;

Names get_sweep_variant_names(const std::string& lines, const Names& assignments = {}) {
  return get_variant_names(parse_test_experiment("[sweep]\n" + lines, assignments));
}

void expect_sweep_error(const std::string& lines,
                        std::initializer_list<std::string_view> expected_substrings) {
  expect_input_error([&] { get_sweep_variant_names(lines); }, expected_substrings);
}

Override make_keyword_override(const std::string& key, Value value) {
  return {kKeywordArgument, key, "", std::move(value)};
}

Experiment parse_with_keywords(std::string_view toml, const std::vector<Override>& keywords) {
  return parse_experiment(toml, "a.toml", keywords, get_test_schemas());
}

TEST(SymbolicMultiple, ParsesEverySupportedSyntax) {
  for (const char* text : {"20*tau", " 20.0 * TAU ", "tau*20", "20 tau", "2e1tau", "40*tau/2"}) {
    EXPECT_EQ(parse_first_variant("", {fmt::format("decay_time={}", text)})
                  .get_symbol_factor("decay_time", "tau"),
              20)
        << text;
  }
  EXPECT_EQ(parse_first_variant("rate = 'Optimal / 4'").get_symbol_factor("rate", "optimal"), 0.25);
  EXPECT_EQ(parse_first_variant("rate = 1").get_symbol_factor("rate", "optimal"), std::nullopt);
  EXPECT_EQ(get_sweep_variant_names("decay_time = ['20.0 * Tau', 'tau / 3']"),
            (Names{"decay_time=20*tau", "decay_time=tau/3"}));
  for (const char* text : {"", "20", "*tau", "tau*", "tau/", "0*tau", "-1*tau", "tau/0", "2*tau*2",
                           "nan*tau", "1e999*tau", "2/tau", "tau+1", "2,5*tau"}) {
    EXPECT_FALSE(parse_symbolic_multiple(text)) << text;
  }
  expect_input_error([] { parse_test_experiment("rate = '2*tau'"); },
                     {"a.toml:1: rate", "\"2*optimal\""});
  expect_input_error([] { parse_test_experiment("rule = '2*node'"); }, {"rule"});
  expect_input_error(
      [] { parse_first_variant("rate = '400*optimal'").validate_resolved_number("rate", 200); },
      {"a.toml:1: rate", "400*optimal evaluates to 200", "up to 100"});
}

TEST(DoubleArray, ValidatesEachItem) {
  EXPECT_EQ(parse_first_variant("sigma = [1, 0.5]").get_double_array("sigma"),
            DoubleArray({1, 0.5}));
  EXPECT_FALSE(parse_first_variant("sigma = 1").is_list("sigma"));
  EXPECT_EQ(parse_first_variant("spectrum = 2").get_double_array("spectrum"), DoubleArray({2}));
  expect_input_error([] { parse_test_experiment("sigma = [1, nan]"); },
                     {"a.toml:1: sigma", "item 2 is \"nan\""});
  expect_input_error([] { parse_test_experiment("sigma = [inf]"); }, {"item 1"});
  expect_input_error([] { parse_test_experiment("spectrum = [1, [2, 3]]"); },
                     {"item 2 is itself a list"});
  expect_input_error([] { parse_test_experiment("spectrum = [1, 2, -3]"); }, {"item 3"});
  expect_input_error([] { parse_test_experiment("spectrum = []"); }, {"empty"});
  expect_input_error([] { parse_test_experiment("", {"sigma=[1, 'a']"}); },
                     {"--set: sigma", "item 2"});
  const DoubleArray too_many(std::vector<double>(kMaxArraySize + 1, 1));
  expect_input_error([&] { parse_with_keywords("", {make_keyword_override("sigma", too_many)}); },
                     {"limit is 10000000"});
}

TEST(DoubleArray, SharesStorageAndIsAbbreviatedInNames) {
  std::vector<double> numbers(100'000, 0.5);
  const DoubleArray constant_array(numbers);
  numbers[777] = 0.25;
  const Table axes = {{"sigma", List{constant_array, DoubleArray(numbers)}},
                      {"inputs", DoubleArray({1, 2, 3})}};
  const Experiment experiment = parse_with_keywords("", {make_keyword_override("sweep", axes)});
  ASSERT_EQ(experiment.variants.size(), 6);
  EXPECT_EQ(experiment.variants[2].settings.get_double_array("sigma").get_items().data(),
            constant_array.get_items().data());
  EXPECT_EQ(experiment.variants[5].settings.get_double_array("sigma").get_items()[777], 0.25);
  EXPECT_EQ(experiment.variants[5].settings.get_integer("inputs"), 3);
  EXPECT_LT(experiment.variants[0].name.size(), 80);
  EXPECT_EQ(to_text(List(numbers.begin(), numbers.end())), to_text(DoubleArray(numbers)));
  expect_input_error(
      [&] { parse_with_keywords("", {make_keyword_override("inputs", constant_array)}); },
      {"keyword argument: inputs", "not a list"});
}

TEST(Sweep, VariesCommaSeparatedKeysTogether) {
  EXPECT_EQ(get_sweep_variant_names("'inputs,Steps' = [1, [2, 3]]\nrate = [1, 2]"),
            (Names{"inputs=1, steps=1, rate=1", "inputs=1, steps=1, rate=2",
                   "inputs=2, steps=3, rate=1", "inputs=2, steps=3, rate=2"}));
  const Experiment phased = parse_test_experiment(
      kTwoPhases + "[sweep]\n'phase.2.classes, hidden' = [[[7, 8], 5], [9, [6, 6]]]");
  EXPECT_EQ(phased.swept_keys, (Names{"phase.2.classes", "hidden"}));
  EXPECT_EQ(phased.variants[0].settings.get_phases()[1].get_integer_list("classes").at(1), 8);
  EXPECT_EQ(phased.variants[1].settings.get_integer_list("hidden").size(), 2);

  expect_sweep_error("'inputs, steps' = [1, [1, 2, 3]]",
                     {"a.toml:2", "item 2 has 3 values for 2 keys"});
  expect_sweep_error("'inputs, steps' = [1, [1, 1]]", {"twice"});
  expect_sweep_error("'inputs, steps' = [[2000, 1]]", {"inputs: must be"});
  expect_sweep_error("'inputs, stpes' = [1]", {"did you mean \"steps\"?"});
  expect_sweep_error("'inputs, steps' = [1]\nsteps = [2]", {"a.toml:3", "also set"});
  expect_sweep_error("decay_time = ['tau/2', '0.5*tau']", {"twice"});
}

TEST(Sweep, OverrideRemovesOneKeyOfAMultiKeyAxis) {
  const Experiment experiment = parse_test_experiment(
      "compare_to = 'inputs=2, steps=7'\n[sweep]\n'inputs, steps' = [[1, 5], [1, 6], [2, 7]]",
      {"steps=9"});
  EXPECT_EQ(get_variant_names(experiment), (Names{"inputs=1", "inputs=2"}));
  EXPECT_EQ(experiment.baseline_index, 1);
  EXPECT_EQ(experiment.variants[1].settings.get_integer("steps"), 9);
}

TEST(Sweep, GeneratesRanges) {
  EXPECT_EQ(get_sweep_variant_names("rate = {start = 0.4, stop = 0.1, count = 4}"),
            (Names{"rate=0.4", "rate=0.3", "rate=0.2", "rate=0.1"}));
  EXPECT_EQ(
      get_sweep_variant_names("rate = {Start = 0.01, stop = 0.1, count = 3, spacing = 'Log'}"),
      (Names{"rate=0.01", "rate=0.0316228", "rate=0.1"}));
  EXPECT_EQ(get_sweep_variant_names(
                "decay_time = {start = 'tau/4', stop = '4*tau', count = 3, spacing = 'log'}"),
            (Names{"decay_time=0.25*tau", "decay_time=1*tau", "decay_time=4*tau"}));
  EXPECT_EQ(get_sweep_variant_names("'inputs, steps' = {start = 1, stop = 2, count = 50}"),
            (Names{"inputs=1, steps=1", "inputs=2, steps=2"}));
  EXPECT_EQ(get_variant_names(parse_test_experiment(
                kTwoPhases + "[sweep.phase.2.rate]\nstart = 0\nstop = 1\ncount = 2")),
            (Names{"phase.2.rate=0", "phase.2.rate=1"}));

  expect_sweep_error("rate = {start = 1, stop = 2}", {"a.toml:2: rate", "is missing its count"});
  expect_sweep_error("rate = {start = 1, stop = 2, step = 1}", {"\"step\"", "count = 5"});
  expect_sweep_error("rate = {start = 1, stop = 2, count = 1e12}", {"rate: count", "2 to 10000"});
  expect_sweep_error("rate = {start = -3, stop = 0, count = 4, spacing = 'log'}", {"exponents"});
  expect_sweep_error("rate = {start = 1, stop = 'optimal', count = 4}", {"one symbol"});
  expect_sweep_error("rate = {start = 1, stop = nan, count = 4}", {"finite"});
  expect_sweep_error("rate = {start = 1, stop = 1, count = 4}", {"equal"});
  expect_sweep_error("rate = {start = 1, stop = 200, count = 2}", {"up to 100"});
}

TEST(Sweep, RangeHasExpectedCountEndpointsAndSpacing) {
  std::mt19937 random(4);
  std::uniform_real_distribution<double> uniform;
  for (int repeat = 0; repeat < 200; ++repeat) {
    const bool is_log_spaced = repeat % 2 == 0;
    const double start = std::pow(10, 40 * uniform(random) - 20);
    const double stop = start * (1 + std::pow(10, 16 * uniform(random) - 8));
    const int count = 2 + repeat % 37;
    const Experiment experiment = parse_test_experiment(fmt::format(
        "sweep.decay_time = {{start = {:e}, stop = {:.17e}, count = {}, spacing = '{}'}}", start,
        stop + start * 1e-6, count, is_log_spaced ? "log" : "linear"));
    ASSERT_EQ(experiment.variants.size(), count);
    const auto get_transformed_value = [&](int index) {
      const double value = experiment.variants[index].settings.get_number("decay_time");
      return is_log_spaced ? std::log(value) : value;
    };
    ASSERT_EQ(experiment.variants.back().settings.get_number("decay_time"), stop + start * 1e-6);
    const double gap = (get_transformed_value(count - 1) - get_transformed_value(0)) / (count - 1);
    for (int index = 1; index < count; ++index) {
      ASSERT_NEAR(get_transformed_value(index) - get_transformed_value(index - 1), gap, gap / 100)
          << repeat;
    }
  }
}

TEST(KeywordOverrides, ReplaceSectionsAndAreNamedInMessages) {
  const std::string toml = "compare_to = 'b'\nvariant = [{name = 'a'}, {name = 'b'}]";
  const Experiment experiment = parse_with_keywords(
      toml, {make_keyword_override("variant", List{Table{{"name", "c"}}}),
             make_keyword_override("sweep", Table{{"inputs", List{1, 2}}, {"steps", List{1, 2}}}),
             make_keyword_override("steps", 5)});
  EXPECT_EQ(get_variant_names(experiment), (Names{"c, inputs=1", "c, inputs=2"}));
  EXPECT_EQ(experiment.notes, Names{"a keyword replaced the sweep of steps by one value"});
  expect_input_error([&] { static_cast<void>(check_all_keys_used(experiment)); },
                     {"keyword argument"});
  expect_input_error(
      [] { parse_with_keywords("", {make_keyword_override("sweep", Table{{"rate", List{}}})}); },
      {"keyword argument: rate", "needs a list"});
  expect_input_error([] { parse_with_keywords("", {make_keyword_override("title", 5)}); },
                     {"keyword argument: title"});

  const Experiment with_unused_key = parse_with_keywords(
      "rate = 3", {make_keyword_override("sweep", Table{{"rate", List{1, 2}}})});
  expect_input_error([&] { static_cast<void>(check_all_keys_used(with_unused_key)); },
                     {"rate: no variant uses it"});
  EXPECT_EQ(get_variant_names(parse_test_experiment("", {"sweep={rate = [1, 2]}"})),
            (Names{"rate=1", "rate=2"}));
  EXPECT_EQ(build_experiment({{"trials", 3}}, "a dict", {}, get_test_schemas()).trial_count, 3);
}

TEST(Serialization, RebuildsTheSameExperiment) {
  const Experiment original = parse_with_keywords(
      kTwoPhases + "[sweep]\nphase.2.rate = [1, 2]\nhidden = [3, 4]\nphase.1.rate = [5, 6]",
      {{"--set", "title", "007"},
       make_keyword_override("seed", 9),
       make_keyword_override("trials", 4)});
  const Experiment rebuilt = rebuild_experiment(
      serialize_experiment(original), {{{"--trials", "trials", "8"}}}, get_test_schemas());
  EXPECT_EQ(get_variant_names(rebuilt), get_variant_names(original));
  EXPECT_EQ(rebuilt.source, "a.toml");
  EXPECT_EQ(rebuilt.title, "007");
  EXPECT_EQ(rebuilt.seed, 9);
  EXPECT_EQ(rebuilt.trial_count, 8);
  for (std::size_t field_index = 0; field_index < serialize_experiment(original).size();
       ++field_index) {
    Table damaged = serialize_experiment(original);
    damaged[field_index].second = true;
    expect_input_error([&] { rebuild_experiment(damaged, {}, get_test_schemas()); }, {"damaged"});
  }
}

TEST(CommonKeys, SetStoppingCriterionAndSaveOptions) {
  const Experiment experiment =
      parse_test_experiment("target_rel_sem = 0.01\nsave_trials = 3\nsave_weights = true");
  EXPECT_EQ(experiment.target_rel_sem, 0.01);
  EXPECT_EQ(experiment.saved_trial_count, 3);
  EXPECT_TRUE(experiment.save_weights);
  EXPECT_FALSE(parse_test_experiment("").target_rel_sem);
  expect_input_error([] { parse_test_experiment("save_weights = true"); },
                     {"a.toml:1: save_weights", "save_trials"});
}

TEST(RecordSteps, CanBeLogSpaced) {
  EXPECT_EQ(get_requested_record_steps(parse_first_variant("record_log = 2"), 500),
            (std::vector<std::int64_t>{0, 1, 3, 10, 32, 100, 316, 500}));
  EXPECT_EQ(get_requested_record_steps(parse_first_variant("record_log = 1000"), 3),
            (std::vector<std::int64_t>{0, 1, 2, 3}));
  EXPECT_EQ(get_requested_record_steps(parse_first_variant("record_log = 1"), INT64_MAX)->size(),
            21);
  EXPECT_EQ(
      get_requested_record_steps(parse_first_variant("record_every = 1", {"record_log=1"}), 10),
      (std::vector<std::int64_t>{0, 1, 10}));
  expect_input_error(
      [] {
        get_requested_record_steps(parse_first_variant("record_log = 1\nrecord_steps = 1"), 10);
      },
      {"record_log is set too"});
}

}  // namespace
}  // namespace learnsim
