#pragma once

#include "cuda/card.cuh"

namespace talweg::gpu {

std::unique_ptr<ResidentRows> load_rows(Card& card, const RowBlock& rows);
std::unique_ptr<ResidentQuadratic> load_quadratic(Card& card, const Quadratic& quadratic);

}  // namespace talweg::gpu
