// Detects NVIDIA's driver without initializing CUDA, which can take a second.
#pragma once

namespace learnsim::gpu {

// Whether enumerate_devices() might find a GPU. It is false in a build without CUDA.
bool is_driver_present();

}  // namespace learnsim::gpu
