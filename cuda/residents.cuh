#pragma once

#include "cuda/runtime.cuh"
#include "talweg/backend/backend.hpp"

namespace talweg::gpu {

std::unique_ptr<ResidentRows> load_rows(const Card& card, const RowBlock& rows, const Basis& basis,
                                        LossFunction loss);

std::unique_ptr<Resident> load_quadratic(const Card& card, const Quadratic& quadratic);

}  // namespace talweg::gpu
