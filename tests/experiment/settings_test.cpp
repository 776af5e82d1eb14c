#include "host/config/settings.h"

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>

#include "host/config/record_steps.h"
#include "tests/experiment/test_schema.h"

namespace learnsim {
namespace {

using Steps = std::vector<std::int64_t>;
using Texts = std::vector<std::string>;

TEST(Settings, PhasesInheritVariantValues) {
  const auto phases = parse_first_variant(kTwoPhases).get_phases();
  ASSERT_EQ(phases.size(), 2U);
  EXPECT_EQ(phases[0].get_number("rate"), 0.5);
  EXPECT_EQ(phases[1].get_number("rate"), 0.25);
  EXPECT_EQ(phases[1].get_integer_list("classes"), Steps{4});
  EXPECT_EQ(phases[1].get_integer_list("hidden"), Steps{100});
  EXPECT_TRUE(parse_first_variant("").get_phases().empty());
}

TEST(Settings, ResolvedValuesListReadKeysInSchemaOrder) {
  const Settings linear = parse_first_variant("steps = 5\ninputs = 3");
  linear.get_integer("steps");
  EXPECT_TRUE(linear.has_value("inputs"));
  EXPECT_EQ(linear.get_symbol_factor("rate", "optimal"), 1);
  linear.set_resolved_value("rate", 0.125);
  linear.get_string("rule");
  EXPECT_EQ(to_text(linear.get_resolved_values()), R"({rule = "node", rate = 0.125, steps = 5})");

  const Settings network = parse_first_variant(kTwoPhases);
  for (const Settings& phase : network.get_phases()) phase.get_number("rate");
  network.get_phases()[0].get_integer_list("hidden");
  EXPECT_EQ(to_text(network.get_resolved_values()),
            "{hidden = [100], phase = [{rate = 0.5}, {rate = 0.25}]}");
}

TEST(Settings, KeyErrorIncludesLocation) {
  const Settings named = parse_first_variant(kTwoPhases + "[[variant]]\nname = 'a'");
  expect_input_error([&] { named.get_phases()[1].throw_key_error("rate", "hint"); },
                     {"a.toml:7: variant \"a\", phase 2: rate: hint"});
  expect_input_error(
      [] { parse_first_variant(kTwoPhases).get_phases()[0].throw_key_error("rate", "hint"); },
      {"a.toml:2: phase 1: rate: hint"});
  expect_input_error([] { parse_first_variant("", {"rate=1"}).throw_key_error("rate", "hint"); },
                     {"--set: rate: hint"});
  expect_input_error([] { parse_first_variant("").get_number("decay_time"); },
                     {"a.toml: decay_time: has no default"});
}

TEST(Settings, UndeclaredKeyOrWrongTypeThrowsLogicError) {
  EXPECT_THROW(parse_first_variant("").get_number("undeclared"), std::logic_error);
  EXPECT_THROW(parse_first_variant("").get_number("rate"), std::logic_error);
}

// Reads the settings as the models would. Only the node rule has a decay time.
Texts simulate_model_reads(std::string_view toml, const Texts& assignments = {}) {
  const Experiment experiment = parse_test_experiment(toml, assignments);
  for (const Variant& variant : experiment.variants) {
    const Settings& settings = variant.settings;
    get_requested_record_steps(settings, 100);
    for (const Settings& phase : settings.get_phases()) {
      phase.get_number("rate");
      phase.get_integer_list("classes");
    }
    if (experiment.model == "linear" && settings.get_string("rule") == "node") {
      settings.get_symbol_factor("decay_time", "tau");
    }
  }
  return check_all_keys_used(experiment);
}

TEST(UnusedKeys, AreRejectedUnlessSomeVariantReadsThem) {
  EXPECT_EQ(simulate_model_reads("decay_time = 5\n[sweep]\nrule = ['weight', 'node']"), Texts{});
  EXPECT_EQ(simulate_model_reads("decay_time = 5\n[[variant]]\nname = 'a'\ndecay_time = 6"),
            Texts{});
  EXPECT_EQ(simulate_model_reads(kTwoPhases, {"phase.1.rate=1"}), Texts{});
  EXPECT_EQ(simulate_model_reads("record_every = 5\n[[variant]]\nname = 'a'\nrecord_steps = [1]"),
            Texts{});
  expect_input_error([] { simulate_model_reads("rule = 'weight'\ndecay_time = 5"); },
                     {"a.toml:2: decay_time: no variant uses it"});
  expect_input_error([] { simulate_model_reads("rule = 'weight'\n[sweep]\ndecay_time = [5]"); },
                     {"a.toml:3: decay_time"});
  expect_input_error([] { simulate_model_reads(kTwoPhases + "steps = 5"); },
                     {"a.toml:8: phase.2.steps"});
}

TEST(UnusedKeys, OverrideAllowsUnusedFileKeysButUnusedOverrideIsRejected) {
  EXPECT_EQ(simulate_model_reads("decay_time = 5", {"rule=weight"}),
            Texts{"a.toml:1: decay_time: no variant uses it in this run"});
  expect_input_error([] { simulate_model_reads("rule = 'weight'", {"decay_time=5"}); },
                     {"--set: decay_time"});
  expect_input_error([] { simulate_model_reads("rule = 'weight'\ndecay_time = 5", {"trials=5"}); },
                     {"decay_time"});
  expect_input_error([] { simulate_model_reads(kTwoPhases, {"phase.1.rate=1", "rate=2"}); },
                     {"--set: rate", "phase.N.rate"});
}

std::optional<Steps> parse_record_steps(std::string_view toml, std::int64_t steps,
                                        const Texts& assignments = {}) {
  return get_requested_record_steps(parse_first_variant(toml, assignments), steps);
}

TEST(RecordSteps, AreSortedAndEndWithTheLastStep) {
  EXPECT_EQ(parse_record_steps("", 10), std::nullopt);
  EXPECT_EQ(parse_record_steps("record_steps = [5, 1, 5]", 10), (Steps{1, 5, 10}));
  EXPECT_EQ(parse_record_steps("record_steps = []", 10), Steps{10});
  std::mt19937 random(3);
  for (int repeat = 0; repeat < 500; ++repeat) {
    const std::int64_t steps = random() % 50;
    const std::int64_t interval = 1 + random() % 60;
    Steps expected;
    for (std::int64_t step = 0; step <= steps; ++step) {
      if (step % interval == 0 || step == steps) expected.push_back(step);
    }
    EXPECT_EQ(parse_record_steps("", steps, {"record_every=" + to_text(interval)}), expected);
  }
}

TEST(RecordSteps, HigherLayerTakesPrecedence) {
  EXPECT_EQ(parse_record_steps("record_every = 5", 10, {"record_steps=[0,3]"}), (Steps{0, 3, 10}));
  EXPECT_EQ(parse_record_steps("record_steps = [3]", 10, {"record_every=5"}), (Steps{0, 5, 10}));
  expect_input_error([] { parse_record_steps("record_every = 5\nrecord_steps = [3]", 10); },
                     {"remove one"});
}

TEST(RecordSteps, DropsStepsPastTheEndOnlyIfStepCountIsOverridden) {
  EXPECT_EQ(parse_record_steps("record_steps = [3, 50]", 10, {"steps=10"}), (Steps{3, 10}));
  EXPECT_EQ(parse_record_steps("record_steps = [3, 150]\n" + kTwoPhases, 110, {"phase.2.steps=10"}),
            (Steps{3, 110}));
  expect_input_error([] { parse_record_steps("steps = 10\nrecord_steps = [50]", 10); },
                     {"a.toml:2: record_steps: step 50"});
  expect_input_error([] { parse_record_steps("", 10, {"steps=10", "record_steps=50"}); },
                     {"--set: record_steps"});
}

TEST(RecordSteps, RejectsMoreThanMaxRecordCount) {
  EXPECT_EQ(std::ssize(*parse_record_steps("record_every = 1", kMaxRecordCount - 1)),
            kMaxRecordCount);
  expect_input_error([] { parse_record_steps("record_every = 1", kMaxRecordCount); },
                     {"at least 2"});
  expect_input_error([] { parse_record_steps("record_every = 1", INT64_MAX); }, {"100000 records"});
  expect_input_error(
      [&] {
        parse_record_steps("record_steps = " + format_integer_list(kMaxRecordCount),
                           kMaxRecordCount + 1);
      },
      {"100001 records"});
}

}  // namespace
}  // namespace learnsim
