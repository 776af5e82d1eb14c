// Tests the checks of the learning rule contract. In change(), `e` is an output's error and `z` is
// the random perturbation; see kernels/linear/rule.h.
#include "kernels/linear/rule_contract.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/linear/rules.h"

namespace learnsim::linear {
namespace {

using testing::HasSubstr;

struct SignRule : GradientDescent {
  static double change(double signal, double e, double /*z*/) {
    return signal * ((e > 0 ? 1 : 0) - (e < 0 ? 1 : 0));
  }
};

struct ClippedRule : NodePerturbation {
  static double change(double signal, double /*e*/, double z) {
    return std::clamp(signal, -1000.0, 1000.0) * z;
  }
};

struct OffsetRule : NodePerturbation {
  static double change(double signal, double /*e*/, double z) { return signal * (z + 1); }
};

struct RuleWithoutChange : NodePerturbation {
  static void change() = delete;
};

static_assert(LearningRule<NodePerturbation>);
static_assert(!LearningRule<RuleWithoutChange>);

TEST(RuleContract, HoldsForEveryRegisteredRule) {
  for (int rule = 0; rule < std::ssize(Rules::get_names()); ++rule) {
    Rules::visit(rule, []<class Rule>(Rule) {
      EXPECT_STREQ(find_contract_violation<Rule>(), nullptr) << Rule::kName;
    });
  }
}

TEST(RuleContract, RejectsNonlinearRules) {
  EXPECT_THAT(find_contract_violation<SignRule>(), HasSubstr("not proportional"));
  EXPECT_THAT(find_contract_violation<ClippedRule>(), HasSubstr("not proportional"));
}

TEST(RuleContract, RejectsRulesThatChangePadding) {
  EXPECT_THAT(find_contract_violation<OffsetRule>(), HasSubstr("has an effect"));
}

}  // namespace
}  // namespace learnsim::linear
