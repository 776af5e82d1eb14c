// A multilayer perceptron that is trained on a sequence of phases, each with its own classes.
#pragma once

#include <memory>

#include "host/models/model.h"
#include "host/models/network/prepared_dataset.h"
#include "host/models/network/setup.h"

namespace learnsim {

std::unique_ptr<Model> make_network_model(const NetworkSetup& setup,
                                          std::shared_ptr<const PreparedDataset> dataset);

}  // namespace learnsim
