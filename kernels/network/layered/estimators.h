// The registry of gradient estimators, which are the values of the experiment key `rule` for
// networks. estimators/estimator.h describes the contract.
#pragma once

#include "kernels/common/assert.h"
#include "kernels/common/registry.h"
#include "kernels/network/layered/estimator_headers.h"  // generated: all of estimators/

namespace learnsim::network {

template <GradientEstimator... Entries>
using EstimatorRegistry = Registry<Entries...>;

// The first entry is the default, and the only one that the fused CPU engine implements.
using Estimators = EstimatorRegistry<Backpropagation, NodePerturbation, WeightPerturbation,
                                     FeedbackAlignment, DirectFeedbackAlignment>;

inline EstimatorTraits get_estimator_traits(int estimator) {
  LEARNSIM_EXPECT(Estimators::is_valid_index(estimator));
  EstimatorTraits traits;
  Estimators::visit(estimator, [&]<class Estimator>(Estimator) { traits = Estimator::kTraits; });
  return traits;
}

}  // namespace learnsim::network
