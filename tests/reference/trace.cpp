// Prints the reference's examples, losses and weights as one line of JSON per test case, for
// check_with_torch.py.
#include <fmt/ranges.h>

#include "tests/support/training_test_case.h"

namespace learnsim {
namespace {

std::string trace_step(reference::Learner& learner, int phase, std::uint32_t step) {
  std::vector<std::string> examples;
  for (int b = 0; const network::SampledExample& draw : learner.sample_batch(phase, step)) {
    const reference::Mask mask = learner.compute_keep_mask(phase, step, b++);
    const auto example =
        learner.make_example(learner.training, draw, phase, {mask.begin(), mask.end()});
    examples.push_back(
        fmt::format(R"({{"x": {}, "target": {}, "active": [{}, {}], "factors": {}, "loss": {}}})",
                    example.x, example.target, example.first, example.end, example.factors,
                    learner.net.forward(example).loss));
  }
  learner.train_step(phase, step, learner.compute_keep_mask(phase, step));
  return fmt::format(R"({{"rate": {}, "examples": [{}], "theta": {}}})",
                     double{learner.config.phases[phase].rate}, fmt::join(examples, ", "),
                     learner.net.theta);
}

void trace_test_case(const TrainingTestCase& test_case) {
  TrainingTestCase::Features features;
  reference::Learner learner(test_case.make_sampler(features));
  const auto [kind, momentum, beta1, beta2, epsilon, weight_decay] = learner.config.optimizer;
  fmt::print(R"({{"scenario": "{}", "activation": "{}", "loss": "{}", "sizes": {}, "theta": {}, )"
             R"("optimizer": "{}", "momentum": {}, "betas": [{}, {}], "eps": {}, )"
             R"("weight_decay": {}, "steps": [)",
             test_case.scenario, learner.net.activation, learner.net.loss, learner.net.sizes,
             learner.net.theta, learner.optimizer, double{momentum}, beta1, beta2, double{epsilon},
             double{weight_decay});
  for (int step = 0; step < TrainingTestCase::kTaskCount * test_case.step_count; ++step) {
    fmt::print("{}{}", step == 0 ? "" : ", ",
               trace_step(learner, step / test_case.step_count, step));
  }
  fmt::print("]}}\n");
}

}  // namespace
}  // namespace learnsim

int main() {
  using learnsim::network::Optimizers;
  using learnsim::network::OptimizerSettings;
  const int sgd = Optimizers::find_index("sgd");
  const int adam = Optimizers::find_index("adam");
  const int adagrad = Optimizers::find_index("adagrad");
  for (const OptimizerSettings& optimizer :
       {OptimizerSettings{sgd},
        {.kind = sgd, .momentum = 0.9F, .weight_decay = 0.05F},
        {adam},
        {adam, 0, 0.8, 0.9, 1e-3F, 0.05F},
        {.kind = adagrad, .epsilon = 1e-10F},
        {.kind = adagrad, .epsilon = 1e-3F, .weight_decay = 0.05F}}) {
    for (const char* scenario : {"task", "domain", "class"}) {
      for (int combination = 0; combination < 6; ++combination) {
        learnsim::TrainingTestCase test_case = {
            .scenario = scenario, .gate = {"bernoulli", 0.75}, .rate = 0.02F, .step_count = 5};
        test_case.base_config.optimizer = optimizer;
        test_case.base_config.activation = combination % 3;
        test_case.base_config.loss = combination % 2;
        test_case.base_config.replay = {6,
                                        2};  // so that one batch uses several tasks' output heads
        learnsim::trace_test_case(test_case);
      }
    }
  }
}
