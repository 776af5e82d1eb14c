// The host entry point of the kernel that box_muller_test.cpp checks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace learnsim {

// Transforms words 2p and 2p + 1 into normals 2p and 2p + 1.
std::vector<double> run_gpu_box_muller(std::span<const std::uint32_t> words);

}  // namespace learnsim
