// Deep networks over a sequence of tasks: their keys, scenarios, metrics and saved weights.
// In the keys, 'ewc' is elastic weight consolidation, 'si' is synaptic intelligence, and 'rs' is
// the dropout rule of kernels/network/core/dropout/rs.h. A gate is a dropout rule, and a probe is
// the check of a GPU's kernels against the CPU.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <map>
#include <ranges>

#include "host/base/errors.h"
#include "host/models/network/forgetting.h"
#include "host/models/network/recorder.h"
#include "tests/support/devices.h"
#include "tests/support/idx.h"
#include "tests/support/study.h"

namespace learnsim {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr int kAbsent = network::kNotInTask;
const std::string kHeader = "model = 'network'\ndataset = 'generated'\n";

// Images of 6 × 5 pixels, with 40 training and 10 test images per class.
Dataset make_four_class_dataset() { return make_learnable_dataset({.labels = {1, 2, 3, 7}}); }

Study make_four_class_study(const std::string& toml) {
  DatasetCache dataset_cache;
  dataset_cache.add_dataset(make_four_class_dataset());
  return parse_study(kHeader + toml, dataset_cache);
}

struct TestSchedule {
  explicit TestSchedule(const std::string& toml, const std::vector<Override>& overrides = {},
                        const Dataset& dataset = make_four_class_dataset())
      : setup(read_network_setup(
            parse_experiment(kHeader + toml, "test.toml", overrides, get_schemas())
                .variants[0]
                .settings)),
        prepared(std::make_shared<Dataset>(dataset), 0),
        schedule(make_training_schedule(setup, prepared)) {}

  std::vector<std::vector<int>> get_targets() const {
    return {std::from_range, std::views::transform(schedule.config.tasks, &network::Task::targets)};
  }

  std::vector<std::int64_t> get_phase_ends() const {
    return {std::from_range, std::views::transform(schedule.phases, &ScheduledPhase::end)};
  }

  // Returns the column values by name. The name of a value that is recorded at a step has the
  // suffix "@step".
  std::map<std::string, double> compute_columns(const std::vector<History::Record>& records) const {
    const Recorder recorder(setup, prepared, schedule);
    const std::vector<Column> columns = recorder.get_columns();
    std::vector<double> column_values(columns.size());
    recorder.write_columns({records, {}}, column_values.data(), 1);
    std::map<std::string, double> values_by_name;
    for (std::size_t index = 0; const Column& column : columns) {
      values_by_name[column.step ? fmt::format("{}@{}", column.metric, *column.step)
                                 : column.metric] = column_values[index++];
    }
    return values_by_name;
  }

  NetworkSetup setup;
  PreparedDataset prepared;
  TrainingSchedule schedule;
};

network::TrainingConfig make_training_config(const std::string& toml) {
  return TestSchedule(toml).schedule.config;
}

TEST(Scenarios, AssignOutputsAndActiveRanges) {
  const std::string phases = "phase = [{classes = [7, 2]}, {classes = [1, 3]}]\n";
  const TestSchedule task(phases + "scenario = 'task'");
  EXPECT_THAT(task.get_targets(), ElementsAre(ElementsAre(kAbsent, 1, kAbsent, 0),
                                              ElementsAre(2, kAbsent, 3, kAbsent)));
  EXPECT_THAT(task.schedule.config.phases[0].active_outputs,
              ElementsAre(FieldsAre(0, 2), FieldsAre(2, 4)));

  const TestSchedule domain(phases + "scenario = 'domain'");
  EXPECT_THAT(domain.get_targets(), ElementsAre(ElementsAre(kAbsent, 1, kAbsent, 0),
                                                ElementsAre(0, kAbsent, 1, kAbsent)));
  EXPECT_EQ(domain.schedule.config.output_count, 2);

  const TestSchedule by_class(phases + "scenario = 'class'");
  EXPECT_EQ(by_class.get_targets(), task.get_targets());
  EXPECT_THAT(by_class.schedule.config.phases[0].active_outputs,
              ElementsAre(FieldsAre(0, 2), FieldsAre(0, 0)));
  EXPECT_THAT(by_class.schedule.config.phases[1].active_outputs,
              ElementsAre(FieldsAre(0, 4), FieldsAre(0, 4)));

  const TestSchedule none(phases);
  EXPECT_THAT(none.get_targets(), ElementsAre(ElementsAre(0, 1, 2, 3)));
  EXPECT_EQ(network::select_gpu_engine(none.schedule.config), network::Engine::kFused);
}

TEST(Scenarios, ReuseOutputsOfRepeatedTaskOrClass) {
  const TestSchedule repeated(
      "scenario = 'task'\nphase = [{classes = [1, 2]}, {classes = [3, 7]}, {classes = [2, 1]}]");
  EXPECT_EQ(repeated.schedule.config.output_count, 4);
  EXPECT_EQ(repeated.schedule.config.phases[2].pools[0].task, 0);
  EXPECT_THAT(
      TestSchedule("scenario = 'class'\nphase = [{classes = [2, 3]}, {classes = [1, 3]}]")
          .get_targets(),
      ElementsAre(ElementsAre(kAbsent, 0, 1, kAbsent), ElementsAre(2, kAbsent, 1, kAbsent)));
}

TEST(Scenarios, GenerateSplitAndPermutedTasksWithoutPhaseTables) {
  EXPECT_THAT(
      TestSchedule("tasks = 2\nscenario = 'domain'\nclasses = [7, 1, 3, 2]").get_targets(),
      ElementsAre(ElementsAre(1, kAbsent, kAbsent, 0), ElementsAre(kAbsent, 1, 0, kAbsent)));
  const network::TrainingConfig permuted =
      make_training_config("tasks = 3\npermuted = true\nclasses = [2, 3]");
  const auto task = [](bool is_permuted) {
    return FieldsAre(ElementsAre(kAbsent, 0, 1, kAbsent), is_permuted);
  };
  EXPECT_THAT(permuted.tasks, ElementsAre(task(false), task(true), task(true)));
  EXPECT_EQ(make_training_config("tasks = 3\npermuted = true\nscenario = 'class'").output_count,
            12);
}

TEST(ContinualKeys, EpochStepCountIncludesFinalPartialBatch) {
  EXPECT_THAT(TestSchedule("tasks = 2\nepochs = 3\nbatch = 32").get_phase_ends(),
              ElementsAre(9, 18));
  EXPECT_THAT(TestSchedule("tasks = 2\nepochs = 3\nbatch = 32\njoint = true").get_phase_ends(),
              ElementsAre(15));
  EXPECT_THAT(TestSchedule("phase = [{classes = [1], steps = 5}, {steps = 7}]\njoint = true")
                  .get_phase_ends(),
              ElementsAre(12));
}

TEST(ContinualKeys, MoreSpecificOfStepsAndEpochsTakesPrecedence) {
  EXPECT_THAT(TestSchedule("epochs = 1\nphase = [{}, {steps = 7}]").get_phase_ends(),
              ElementsAre(160, 167));
  EXPECT_THAT(TestSchedule("steps = 7\nphase = [{}, {epochs = 1}]").get_phase_ends(),
              ElementsAre(7, 167));
  EXPECT_THAT(TestSchedule("epochs = 1", {{"--set", "steps", "3"}}).get_phase_ends(),
              ElementsAre(3));
  EXPECT_THAT(TestSchedule("phase = [{steps = 3}]", {{"--set", "epochs", "2"}}).get_phase_ends(),
              ElementsAre(320));
}

TEST(ContinualKeys, SetTrainingConfigWithPyTorchDefaults) {
  const network::TrainingConfig adam =
      make_training_config("optimizer = 'adam'\nweight_decay = 0.5");
  EXPECT_THAT(adam.optimizer, FieldsAre(1, 0, 0.9, 0.999, 1e-8F, 0.5F));
  EXPECT_EQ(adam.phases[0].rate, 0.001F);
  const network::TrainingConfig adagrad = make_training_config("optimizer = 'adagrad'");
  EXPECT_EQ(adagrad.optimizer.epsilon, 1e-10F);
  EXPECT_EQ(adagrad.phases[0].rate, 0.01F);

  const network::TrainingConfig full_config = make_training_config(
      "hidden = [10, 30]\ntasks = 2\nscenario = 'task'\nbatch = 8\nmomentum = 0.5\nreplay = "
      "9\ncontext_keep = 0.2\n"
      "penalty = 'si'\npenalty_strength = 3\nrule = 'node'\nsigma = 2\ndecay_time = 7\nadapt_rate "
      "= false\n"
      "dropout = 'rs'\nkeep = 0.3\npadding = 1\npixel_mean = 0.25\npixel_sd = 0.5");
  EXPECT_THAT(full_config.inputs, FieldsAre(6, 5, 1, 0.25F, 0.5F, 255, false, 1));
  EXPECT_EQ(full_config.optimizer.momentum, 0.5F);
  EXPECT_THAT(full_config.replay, FieldsAre(9, 8));
  EXPECT_THAT(full_config.context_unit_counts, ElementsAre(2, 6));
  EXPECT_THAT(full_config.penalty, FieldsAre(network::PenaltySettings::Kind::kSi, 3, 1, 0, 0.1F));
  EXPECT_THAT(full_config.perturbation, FieldsAre(2, 7, false));
  EXPECT_EQ(full_config.phases[1].gate_settings[1].kept_count, 9);
  EXPECT_EQ(full_config.phases[1].gate_settings[1].reference_rank, 15);
}

TEST(ContinualKeys, ScenarioRecordsPhaseEndsAndFewOtherStepsByDefault) {
  const auto get_record_steps = [](const std::string& keys) {
    return TestSchedule("tasks = 2\nscenario = 'task'\n" + keys).schedule.record_steps;
  };
  EXPECT_THAT(get_record_steps("steps = 30\nrecord_steps = [4]"), ElementsAre(4, 30, 60));
  EXPECT_THAT(get_record_steps("steps = 30"), ElementsAre(0, 30, 60));
  EXPECT_THAT(get_record_steps("steps = 30\njoint = true"), ElementsAre(0, 30, 60));
  // A phase trains on 240 images, which allows 3 records that each evaluate 40 images.
  EXPECT_THAT(get_record_steps("steps = 30\nbatch = 8"), ElementsAre(0, 10, 20, 30, 40, 50, 60));
}

TEST(ContinualKeys, RejectInvalidSettingsWithSpecificMessages) {
  for (const auto& [toml, expected_message] : std::vector<std::pair<std::string, std::string>>{
           {"steps = 5\nepochs = 5", "steps is set too"},
           {"phase = [{steps = 5, epochs = 5}]", "phase 1: epochs: steps is set too"},
           {"epochs = 1e6\npermuted = true\ntasks = 7", "epochs: the phases add up to"},
           {"tasks = 3", "4 classes do not split into 3"},
           {"tasks = 5", "4 classes do not split into 5"},
           {"tasks = 2\nphase = [{}]", "remove one or the other"},
           {"tasks = 4\nscenario = 'task'", "a head with one class"},
           {"scenario = 'domain'\nphase = [{}, {classes = [1, 2]}]",
            "phase 1 has 4 classes and this has 2"},
           {"permuted = true\ntasks = 1", "never permuted"},
           {"joint = true", "there is only one"},
           {"scenario = 'class'\nclasses = [1]", "only one class"},
           {"permuted = true\ntasks = 2\nscenario = 'none'", "permuted tasks need a scenario"},
           {"optimizer = 'adam'\nmomentum = 0.9", "momentum"},
           {"beta1 = 0.5", "beta1"},
           {"sigma = 0.1", "sigma"},
           {"replay = 10", "there is only one"},
           {"replay = 2\ntasks = 4", "raise it to 3"},
           {"replay = 10\ntasks = 2\njoint = true", "joint = true"},
           {"joint = true\nphase = [{}, {rate = 0.5}]", "phase 2: rate: differs from phase 1"},
           {"joint = true\nphase = [{epochs = 1}, {steps = 5}]", "differs from phase 1"},
           {"tasks = 2\npenalty = 'si'", "penalty_strength: has no default"},
           {"tasks = 2\npenalty = 'ewc'\npenalty_strength = 1\nrule = 'node'",
            "needs backpropagation"},
           {"tasks = 2\nscenario = 'class'\ncontext_keep = 0.5", "this scenario hides"},
           {"tasks = 2\nscenario = 'task'\ncontext_keep = 0.001", "rounds to none"},
           {"hidden = [100, 3]\ndropout = 'rs'\nkeep = 0.1", "of 3 units rounds to none"},
           {"hidden = [4096, 4096, 4096, 4096, 4096, 4096, 4096]\npadding = 100",
            "more than 268435456 weights"},
           {"hidden = 4096\npadding = 100\noptimizer = 'adam'\ntasks = 2\npenalty = "
            "'si'\npenalty_strength = 1",
            "GiB"}}) {
    EXPECT_THAT([&] { make_four_class_study(toml); },
                testing::ThrowsMessage<InputError>(HasSubstr(expected_message)))
        << toml;
  }
}

TEST(TaskMetrics, MatchHandComputedValues) {
  // Class 1 has 5 test images, and class 2 has 15.
  Dataset dataset = make_four_class_dataset();
  for (std::size_t image = 0; image < 5; ++image) dataset.test.labels[4 * image] = 2;
  const TestSchedule test_schedule(
      "scenario = 'class'\nsteps = 10\nrecord_steps = [0]\nphase = [{classes = [1, 2]}, {classes = "
      "[3]}, {classes = [7]}]",
      {}, dataset);
  // `one`, `two`, `three` and `seven` count the correctly classified images of the classes with
  // those labels.
  const auto make_record = [](int one, int two, int three, int seven, double loss) {
    return History::Record{{one, two, 0, 0, 0, 0, three, 0, 0, 0, 0, seven}, loss};
  };
  const auto values =
      test_schedule.compute_columns({make_record(5, 0, 0, 0, 14), make_record(1, 15, 0, 0, 4),
                                     make_record(3, 15, 7, 0, 9), make_record(2, 6, 5, 9, 20)});
  for (const auto& [name, value] :
       std::map<std::string, double>{{"accuracy_seen@0", 0.25},
                                     {"accuracy_class_1@10", 0.2},
                                     {"accuracy_phase_1@10", 0.6},
                                     {"accuracy_task_1@10", 0.8},
                                     {"accuracy_seen@10", 0.8},
                                     {"accuracy@10", 0.4},
                                     {"loss@10", 0.2},
                                     {"accuracy_seen@20", 0.8},
                                     {"loss@20", 0.3},
                                     {"accuracy_seen@30", 0.6},
                                     {"accuracy@30", 0.55},
                                     {"final_accuracy", 0.55},  // the tasks differ in size
                                     {"accuracy_task_1_after_phase_2", 0.9},
                                     {"accuracy_task_2_after_phase_3", 0.5},
                                     {"backward_transfer", -0.3},
                                     {"forgetting_from_first", 0.3},
                                     {"forgetting_from_best", 0.35}}) {
    EXPECT_NEAR(values.at(name), value, 1e-12) << name;
  }
}

TEST(TaskMetrics, CountRepeatedTaskOnceAndSkipTaskWithoutImages) {
  // The first task is trained again in the last phase, and the second has no evaluation images.
  const std::vector<std::vector<double>> rows = {
      {0.8}, {0.9, kNoValue}, {0.2, kNoValue, 0.6}, {1, kNoValue, 0.3}};
  const auto is_near = [](double value) { return testing::DoubleNear(value, 1e-12); };
  EXPECT_THAT(compute_transfer(rows), FieldsAre(is_near(-0.05), is_near(0.05), is_near(0.1)));
}

class Continual : public DeviceTestFixture {};
LEARNSIM_ON_BEST_DEVICES(Continual);

constexpr const char* kDeepNetworkKeys =
    "hidden = [12, 9]\nactivation = 'tanh'\nbatch = 20\noptimizer = 'adam'\nrate = 0.03\ntasks = "
    "2\n";

TEST_P(Continual, ForgetsOldClassesWithoutReplayOrJointTraining) {
  const Results results = make_four_class_study(kDeepNetworkKeys + std::string(R"(
scenario = 'class'
epochs = 8
trials = 2
record_steps = []
variant = [{name = 'plain'}, {name = 'replay', replay = 10}, {name = 'joint', joint = true}])"))
                              .run(device);
  const VariantResults& baseline = results.variants[0];
  EXPECT_GT(get_measure_summary(baseline, "accuracy_task_1_after_phase_1").mean, 0.95);
  EXPECT_EQ(get_measure_summary(baseline, "accuracy_task_2_after_phase_1").mean, 0);
  EXPECT_GT(get_measure_summary(baseline, "forgetting_from_best").mean, 0.5);
  for (const VariantResults& mitigated : std::span(results.variants).subspan(1)) {
    EXPECT_GT(get_measure_summary(mitigated, "final_accuracy").mean, 0.9) << mitigated.name;
    const auto gain =
        std::ranges::find(mitigated.comparisons, "final_accuracy", &Comparison::metric);
    ASSERT_NE(gain, mitigated.comparisons.end());
    EXPECT_NEAR(gain->difference.mean,
                get_measure_summary(mitigated, "final_accuracy").mean -
                    get_measure_summary(baseline, "final_accuracy").mean,
                1e-12);
  }
}

TEST_P(Continual, MatchesScalarCpuInProbeForEveryConfigKind) {
  const Study study = make_four_class_study(R"(
hidden = [7, 5]
tasks = 2
scenario = 'task'
batch = 6
variant = [{name = 'a', optimizer = 'adam', penalty = 'ewc', penalty_strength = 1e9, activation = 'relu', epochs = 1},
           {name = 'b', optimizer = 'adagrad', penalty = 'si', penalty_strength = 1, context_keep = 0.5, dropout = 'rs'},
           {name = 'c', momentum = 0.9, replay = 5, permuted = true, scenario = 'class', padding = 1, pixel_mean = 0.1, pixel_sd = 0.01},
           {name = 'd', rule = 'node', sigma = 0.1, decay_time = 2, joint = true, loss = 'squared'}])");
  for (std::size_t variant = 0; variant < 4; ++variant) {
    EXPECT_NO_THROW(study.get_model(variant).probe(device, {Isa::kScalar})) << variant;
  }
}

TEST_P(Continual, TrialIsBitIdenticalInAnyBatch) {
  const Study study = make_four_class_study(
      kDeepNetworkKeys + std::string("permuted = true\nsteps = 2\nreplay = 3\ndropout = 'rs'"));
  const auto batch_records = simulate_records(study.get_model(0), {1, 10, 5}, device);
  const auto single_records = simulate_records(study.get_model(0), {1, 13, 1}, device);
  for (std::size_t k = 0; k < single_records.size(); ++k) {
    EXPECT_EQ(std::bit_cast<std::uint64_t>(single_records[k]),
              std::bit_cast<std::uint64_t>(batch_records[5 * k + 3]));
  }
}

// Returns the mean cross-entropy of a trial's tanh network, computed from the saved arrays as a
// user would.
double compute_loss_from_weights(const std::vector<Array>& arrays, std::size_t trial, int padding,
                                 double mean, double stddev) {
  const Dataset data = make_four_class_dataset();
  const int width = data.column_count + 2 * padding;
  double loss = 0;
  for (std::size_t image = 0; image < data.test.example_count; ++image) {
    // `x` holds the current layer's inputs, and `y` below holds its outputs.
    std::vector<double> x(arrays[0].shape[2], -mean / stddev);
    for (int p = 0; p < 30; ++p) {
      x.at((p / 5 + padding) * width + p % 5 + padding) +=
          data.test.pixels[30 * image + p] / 255.0 / stddev;
    }
    for (std::size_t layer = 0; layer < arrays.size(); layer += 2) {
      const auto& weights = std::get<std::vector<float>>(arrays[layer].values);
      const auto& biases = std::get<std::vector<float>>(arrays[layer + 1].values);
      std::vector<double> y(arrays[layer].shape[1]);
      for (std::size_t j = 0, row = trial * y.size(); j < y.size(); ++j, ++row) {
        y[j] = biases.at(row);
        for (std::size_t i = 0; i < x.size(); ++i) y[j] += weights.at(row * x.size() + i) * x[i];
        if (layer + 2 < arrays.size()) y[j] = std::tanh(y[j]);
      }
      x = y;
    }
    double sum = 0;
    for (const double logit : x) sum += std::exp(logit);
    loss += std::log(sum) - x[image % 4];
  }
  return loss / static_cast<double>(data.test.example_count);
}

TEST_P(Continual, SavedWeightsInPyTorchLayoutReproduceRecordedLoss) {
  for (const bool deep : {false, true}) {
    const Study study = make_four_class_study(fmt::format(
        "activation = 'tanh'\nsteps = 12\nrecord_steps = []\n{}",
        deep ? "hidden = [9, 6]\nbatch = 4\npadding = 1\npixel_mean = 0.25\npixel_sd = 0.5"
             : "hidden = 9"));
    Progress progress;
    const Records records = study.get_model(0).simulate({1, 4, 3, 2}, device, progress);
    ASSERT_EQ(records.weights.size(), deep ? 6 : 4);
    EXPECT_EQ(records.weights.front().name, "weights_1");
    EXPECT_THAT(records.weights.front().shape, ElementsAre(2, 9, deep ? 56 : 30));
    EXPECT_EQ(records.weights.back().name, "biases_out");
    ASSERT_EQ(study.get_model(0).get_columns()[1].metric, "loss");
    for (const std::size_t trial : {0, 1}) {
      const double loss = deep ? compute_loss_from_weights(records.weights, trial, 1, 0.25, 0.5)
                               : compute_loss_from_weights(records.weights, trial, 0, 0, 1);
      EXPECT_NEAR(records.download()[3 + trial], loss, 1e-3 * loss);
    }
  }
}

}  // namespace
}  // namespace learnsim
