#include "host/config/experiment.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include "host/config/key_docs.h"
#include "host/config/presets.h"
#include "tests/experiment/test_schema.h"

namespace learnsim {
namespace {

using Names = std::vector<std::string>;

void expect_toml_error(std::string_view toml,
                       std::initializer_list<std::string_view> expected_substrings) {
  expect_input_error([&] { parse_test_experiment(toml); }, expected_substrings);
}

void expect_override_error(std::string_view toml, const std::string& assignment,
                           std::initializer_list<std::string_view> expected_substrings) {
  expect_input_error([&] { parse_test_experiment(toml, {assignment}); }, expected_substrings);
}

const std::string kGrid = R"(rate = 1
[sweep]
steps = [20, 10]
inputs = [1, 2]
[[variant]]
name = "a"
[[variant]]
name = "b"
rate = 2
)";

TEST(Experiment, EmptyFileUsesDefaults) {
  const Experiment experiment = parse_test_experiment("");
  EXPECT_EQ(experiment.model, "linear");
  EXPECT_EQ(experiment.trial_count, 1024U);
  EXPECT_EQ(experiment.seed, 1U);
  EXPECT_EQ(get_variant_names(experiment), Names{"default"});
  EXPECT_TRUE(check_all_keys_used(experiment).empty());
}

TEST(Experiment, ExpandsCartesianProductInSourceOrder) {
  const Experiment experiment =
      parse_test_experiment("compare_to = 'b, steps=20, inputs=2'\n" + kGrid);
  EXPECT_EQ(get_variant_names(experiment),
            (Names{"a, steps=20, inputs=1", "a, steps=20, inputs=2", "a, steps=10, inputs=1",
                   "a, steps=10, inputs=2", "b, steps=20, inputs=1", "b, steps=20, inputs=2",
                   "b, steps=10, inputs=1", "b, steps=10, inputs=2"}));
  EXPECT_EQ(experiment.swept_keys, (Names{"steps", "inputs"}));
  EXPECT_EQ(experiment.baseline_index, 5U);
  EXPECT_EQ(to_text(experiment.variants[6].swept_values), "[10, 1]");
  EXPECT_EQ(experiment.variants[6].settings.get_integer("steps"), 10);
  EXPECT_TRUE(experiment.notes.empty());
  EXPECT_EQ(
      get_variant_names(parse_test_experiment("model = 'network'\n[sweep]\nhidden = [5, [6, 7]]")),
      (Names{"hidden=5", "hidden=[6, 7]"}));
}

TEST(Experiment, OverrideRemovesSweepAxisAndKeepsBaseline) {
  const Experiment experiment = parse_test_experiment(
      "compare_to = 'b, steps=20, inputs=2'\n" + kGrid, {"steps=7", "rate=3"});
  EXPECT_EQ(get_variant_names(experiment),
            (Names{"a, inputs=1", "a, inputs=2", "b, inputs=1", "b, inputs=2"}));
  EXPECT_EQ(experiment.swept_keys, Names{"inputs"});
  EXPECT_EQ(experiment.baseline_index, 3U);
  EXPECT_EQ(experiment.notes, (Names{"--set replaced the sweep of steps by one value",
                                     "--set made variants \"a\" and \"b\" equal"}));
  EXPECT_EQ(get_variant_names(parse_test_experiment(
                "compare_to = 'steps=2'\n[sweep]\nsteps = [1, 2]", {"steps=3"})),
            Names{"default"});
  EXPECT_TRUE(parse_test_experiment(kGrid, {"rule=weight"}).notes.empty());
}

TEST(Experiment, HighestLayerTakesPrecedence) {
  // Bit k of `layers` sets `inputs` to k + 1 in configuration layer k. Layers 0 to 3 are the file's
  // top level, a variant, the sweep and --set.
  for (unsigned layers = 0; layers < 16; ++layers) {
    if ((layers & 6) == 6) continue;
    const std::string toml =
        fmt::format("{}\n[[variant]]\nname = 'a'\n{}\n[sweep]\n{}", layers & 1 ? "inputs = 1" : "",
                    layers & 2 ? "inputs = 2" : "", layers & 4 ? "inputs = [3]" : "");
    const Settings settings =
        parse_first_variant(toml, layers & 8 ? Names{"inputs=9", "inputs=4"} : Names{});
    EXPECT_EQ(settings.get_integer("inputs"), layers ? std::bit_width(layers) : 10) << layers;
    EXPECT_EQ(settings.is_specified("inputs"), layers != 0);
  }
}

TEST(Experiment, AcceptsEveryPhaseKeySyntax) {
  const auto get_second_phase_rate = [](const std::string& extra_toml,
                                        const Names& assignments = {}) {
    return parse_first_variant(kTwoPhases + extra_toml, assignments)
        .get_phases()[1]
        .get_number("rate");
  };
  EXPECT_EQ(get_second_phase_rate("", {"Phase.2.Rate=7"}), 7);
  for (const std::string key : {"phase.2.rate", "\"phase.2.rate\"", "'phase.2'.rate"}) {
    EXPECT_EQ(get_second_phase_rate(fmt::format("[[variant]]\nname = 'a'\n{} = 7", key)), 7);
    EXPECT_EQ(get_second_phase_rate(fmt::format("[sweep]\n{} = [7, 8]", key)), 7);
  }
  EXPECT_EQ(parse_test_experiment(kTwoPhases +
                                  "[sweep]\nphase.2.rate = [1]\nhidden = [1]\nphase.1.rate = [1]")
                .swept_keys,
            (Names{"phase.2.rate", "hidden", "phase.1.rate"}));
  EXPECT_EQ(get_second_phase_rate("", {"rate=7"}), 0.25);
  EXPECT_EQ(parse_test_experiment(kTwoPhases, {"rate=7"}).notes,
            Names{"phase 2 keeps its own rate; change that with --set phase.2.rate"});
  EXPECT_THAT(parse_test_experiment(
                  "model = 'network'\nphase = [{}, {}]\nvariant = [{name = 'a'}, {name = 'slow', "
                  "phase.2.rate = 1}]",
                  {"rate=7"})
                  .notes,
              testing::ElementsAre(testing::HasSubstr("slow")));
}

TEST(Experiment, CoercesAlternativeValueSyntax) {
  const Experiment experiment = parse_test_experiment(
      "Trials = 1e6\nseed = 9223372036854775807\nRULE = 'Weight'\ninputs = 64.0\ndecay_time = "
      "'Inf'");
  EXPECT_EQ(experiment.trial_count, 1'000'000U);
  EXPECT_EQ(experiment.seed, (1ULL << 63) - 1);
  const Settings settings = experiment.variants[0].settings;
  EXPECT_EQ(settings.get_string("rule"), "weight");
  EXPECT_EQ(settings.get_integer("inputs"), 64);
  EXPECT_EQ(settings.get_number("decay_time"), INFINITY);

  EXPECT_EQ(parse_first_variant("", {"rate=.5"}).get_number("rate"), 0.5);
  EXPECT_EQ(parse_first_variant("", {"decay_time=inf"}).get_number("decay_time"), INFINITY);
  EXPECT_EQ(parse_first_variant("", {"decay_time=TAU"}).get_symbol_factor("decay_time", "tau"), 1);
  EXPECT_FALSE(parse_first_variant("", {"adapt_rate=False"}).get_bool("adapt_rate"));
  EXPECT_EQ(parse_first_variant("", {"model=Network", "dataset=/My Data"}).get_string("dataset"),
            "/My Data");
  for (const std::string title : {"007", "1.50", "true", "2024-01-01", "a = b", "1\nb = 2", ""}) {
    EXPECT_EQ(parse_test_experiment("", {"title=" + title}).title, title);
  }
  EXPECT_EQ(parse_test_experiment("", {"title=\"a b\""}).title, "a b");
}

TEST(Experiment, IgnoresByteOrderMarkAndCrLf) {
  const Experiment experiment =
      parse_test_experiment("\xEF\xBB\xBFtrials = 3\r\n\r\ndescription = \"\"\"a\r\nb\"\"\"\r\n");
  EXPECT_EQ(experiment.trial_count, 3U);
  EXPECT_EQ(experiment.description, "a\nb");
  expect_toml_error("\xEF\xBB\xBF\r\n\r\ntrials = 0\r\n", {"a.toml:3: trials"});
}

TEST(Experiment, DoublesRoundTripThroughOverrides) {
  std::mt19937_64 random(1);
  for (int repeat = 0; repeat < 2000; ++repeat) {
    const auto number = std::bit_cast<double>(random() >> 1);
    if (std::isnan(number)) continue;
    EXPECT_EQ(parse_first_variant("", {"decay_time=" + to_text(number)}).get_number("decay_time"),
              number);
  }
}

TEST(InvalidExperiment, RejectsInvalidValues) {
  expect_toml_error("\ninputs = 0", {"a.toml:2: inputs: must be an integer from 1 to 1024, not 0"});
  expect_toml_error("inputs = 1025", {"not 1025"});
  expect_toml_error("inputs = 2.5", {"an integer", "not 2.5"});
  expect_toml_error("inputs = '2 x'", {"not the text \"2 x\""});
  expect_toml_error("steps = inf", {"steps", "not inf"});
  expect_toml_error("decay_time = nan", {"decay_time", "not nan"});
  expect_toml_error("rate = 0", {"above 0 and up to 100, or \"optimal\""});
  expect_toml_error("rate = 'inf'", {"up to 100"});
  expect_toml_error("rate = [1, 2]", {"[sweep]"});
  expect_toml_error("rule = 'wieght'", {"did you mean \"weight\"?"});
  expect_toml_error("adapt_rate = 1", {"true or false"});
  expect_toml_error("title = 5", {"quotes"});
  expect_toml_error("model = 'mlp'", {"a.toml:1: model", "\"linear\" or \"network\""});
  expect_toml_error("record_steps = [1, -2]", {"item 2", "-2"});
  expect_toml_error("trials = 4000000001", {"from 1 to 4000000000"});
  expect_toml_error("seed = 1e17", {"plain digits"});
  expect_override_error("", "seed=9223372036854775808", {"--set: seed", "2^63 - 1"});
  expect_override_error("", "rate=NaN", {"--set: rate"});
  expect_override_error("", "rate=", {"--set: rate"});
  expect_override_error("", "record_steps=0,10", {"[1, 2]"});
}

TEST(InvalidExperiment, RejectsInvalidKeys) {
  expect_toml_error("\n\ninptus = 1",
                    {"a.toml:3: unknown key \"inptus\"", "did you mean \"inputs\"?"});
  expect_toml_error("learning_rate = 1", {"did you mean \"rate\"?"});
  expect_toml_error("[[variants]]", {"did you mean \"variant\"?"});
  expect_toml_error("zzzzzz = 1", {"`learnsim keys`"});
  expect_toml_error("\"\\u001b[1m\" = 1", {"\\x1b[1m"});
  expect_toml_error("hidden = 1", {"hidden", "model = \"network\""});
  expect_toml_error("rate = 1\nRate = 2", {"a.toml:2: rate", "a.toml:1"});
  expect_toml_error("[sweep]\n[Sweep]", {"a.toml:2: sweep", "a.toml:1"});
  expect_override_error("", "sweep=1", {"[sweep]"});
}

TEST(InvalidExperiment, RejectsInvalidVariantsAndSweeps) {
  expect_toml_error("[variant]\nname = 'a'", {"a.toml:1", "[[variant]]"});
  expect_toml_error("[variant]\n[variant]", {"a.toml:2", "[[variant]]"});
  expect_toml_error("\n[[variant]]", {"a.toml:2", "needs a name"});
  expect_toml_error("[[variant]]\nname = ''", {"needs a name"});
  expect_toml_error("[[variant]]\nname = \"a\\nb\"", {"control character"});
  expect_toml_error(fmt::format("[[variant]]\nname = '{:a<501}'", ""), {"500 bytes"});
  expect_toml_error(kGrid + "[[variant]]\nname = 'a'", {"a.toml:11", "rename"});
  expect_toml_error(kGrid + "trials = 5", {"a.toml:10: trials", "whole experiment"});
  expect_toml_error(kGrid + "steps = 5", {"a.toml:10: steps", "swept at a.toml:3"});
  expect_toml_error("[[sweep]]", {"single brackets"});
  expect_toml_error("[sweep]\nseed = [1, 2]", {"whole experiment"});
  expect_toml_error("[sweep]\nrate = []", {"a.toml:2: rate", "needs a list"});
  expect_toml_error("[sweep]\nrate = 1", {"needs a list"});
  expect_toml_error("[sweep]\nrate = [1, 1.0]", {"twice"});
  expect_toml_error("[sweep]\nrate = [1]\nRATE = [2]", {"also set"});
  expect_toml_error("compare_to = 'slwo'\n[[variant]]\nname = 'slow'",
                    {"a.toml:1: compare_to", "\"slow\"?"});
  expect_toml_error("compare_to = ''", {"choose \"default\""});
}

TEST(InvalidExperiment, RejectsInvalidPhases) {
  expect_toml_error("[[phase]]", {"linear model has no phases"});
  expect_toml_error("model = 'network'\n[phase]", {"[[phase]]"});
  expect_toml_error("model = 'network'\nclasses = [1]", {"phase.1.classes"});
  expect_toml_error(kTwoPhases + "hidden = 3", {"a.toml:8: hidden", "between phases"});
  expect_toml_error(kTwoPhases + "[[variant]]\nname = 'a'\n[[variant.phase]]", {"phase.N.KEY"});
  expect_override_error(kTwoPhases, "phase.3.rate=1", {"no phase 3"});
  for (const std::string key : {"phase.0.rate", "phase.rate", "phase.2", "phase.-1.rate"}) {
    expect_override_error(kTwoPhases, key + "=1", {"phase.N.KEY"});
  }
  std::string many_phases_toml = kTwoPhases;
  for (int phase = 3; phase <= 1001; ++phase) many_phases_toml += "[[phase]]\n";
  expect_toml_error(many_phases_toml, {"at most 1000"});
}

TEST(InvalidExperiment, RejectsTooManyVariants) {
  const auto make_grid_toml = [](int steps) {
    return fmt::format("[sweep]\ninputs = {}\nsteps = {}", format_integer_list(100),
                       format_integer_list(steps));
  };
  EXPECT_EQ(parse_test_experiment(make_grid_toml(100)).variants.size(), 10'000U);
  expect_toml_error(make_grid_toml(101), {"10100 variants", "limit is 10000"});
  expect_toml_error(make_grid_toml(10'001), {"steps", "10001 values"});
  expect_toml_error(fmt::format("[sweep]\nsteps = {0}\ndecay_time = {0}\nrecord_every = {0}",
                                format_integer_list(10'000)),
                    {"1000000000000 variants"});
}

TEST(InvalidExperiment, RejectsInvalidEncodingAndSyntax) {
  using namespace std::string_view_literals;
  expect_toml_error(
      "\xFF\xFE"
      "a\0=\0"sv,
      {"a.toml", "UTF-16", "UTF-8"});
  expect_toml_error("title = 'caf\xE9 '", {"UTF-8"});
  expect_toml_error("\nrule = node", {"a.toml:2", "quotes"});
  expect_toml_error("title = \"C:\\data\"", {"single quotes"});
}

TEST(InvalidExperiment, MutatedFileParsesOrThrowsInputError) {
  const std::string valid_toml =
      kTwoPhases + "[sweep]\nphase.1.rate = [1, 2e-1]\n[[variant]]\nname = 'a'\n";
  std::mt19937 random(2);
  int rejected_count = 0;
  constexpr int kRepeatCount = 3000;
  for (int repeat = 0; repeat < kRepeatCount; ++repeat) {
    std::string text = valid_toml;
    const auto offset = random() % text.size();
    if (repeat % 2) {
      text.erase(offset, random() % 6);
    } else {
      text[offset] = valid_toml[random() % valid_toml.size()];
    }
    try {
      EXPECT_FALSE(parse_test_experiment(text).variants.empty());
    } catch (const InputError& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("a.toml")) << error.what();
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 0);
  EXPECT_LT(rejected_count, kRepeatCount);
}

TEST(LoadExperiment, ReadsFileOrReportsError) {
  const auto path =
      std::filesystem::path(testing::TempDir()) / fmt::format("learnsim-{}.toml", getpid());
  const auto load_by_name = [](const std::string& name) {
    return load_experiment(name, {}, get_test_schemas());
  };
  expect_input_error([&] { load_by_name(path); }, {path.native(), "no preset or file"});
  expect_input_error([&] { load_by_name(testing::TempDir()); }, {"directory"});
  std::ofstream(path) << fmt::format("#{:100000}\ntrials = 7", "");
  EXPECT_EQ(load_by_name(path).trial_count, 7U);
  EXPECT_EQ(load_by_name(path).source, path);
  std::filesystem::resize_file(path, (16 << 20) + 1);
  expect_input_error([&] { load_by_name(path); }, {"16 MB"});
  std::filesystem::remove(path);
}

TEST(Presets, MatchSourceFiles) {
  std::size_t file_count = 0;
  for (const auto& file : std::filesystem::directory_iterator(PRESET_DIRECTORY)) {
    if (file.is_directory()) continue;
    ++file_count;
    const std::string name = file.path().stem();
    EXPECT_EQ(find_source_preset(name) != nullptr, file.path().extension() == ".py");
    EXPECT_FALSE(get_preset_title(get_preset(name)).empty());
    if (file.path().extension() != ".toml") continue;
    std::ifstream stream(file.path(), std::ios::binary);
    EXPECT_EQ(get_preset(name).text, std::string(std::istreambuf_iterator<char>(stream), {}));
    expect_input_error([&] { get_preset(name + "x"); }, {"did you mean", name});
    expect_input_error([&] { load_experiment(name + ".toml", {}, get_test_schemas()); },
                       {"did you mean", name});
  }
  EXPECT_EQ(get_presets().size(), file_count);
}

TEST(KeyReference, HasARowForEachKey) {
  const std::string page = format_key_reference(get_test_schemas());
  for (const std::string_view row :
       {"| `model` | `\"linear\"` | \"linear\" or \"network\" | experiment |",
        "\n\n## Keys of the linear model\n",
        "| a number above 0 and up to 100, or \"optimal\" or a multiple of it | variant | Scales "
        "\\|e\\|. |\n",
        "| `classes` |  | a list of integers from 0 to 2^63 - 1 | phase | Labels. |\n"}) {
    EXPECT_NE(page.find(row), std::string::npos) << row;
  }
}

}  // namespace
}  // namespace learnsim
