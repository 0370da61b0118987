#pragma once

#include "cuda/residents.cuh"
#include "talweg/backend/accelerator.hpp"

// For arrays that are already on the card, as Accelerator describes it. The card must be current.
namespace talweg::gpu {

DeviceArray to_float64(Card& card, const DeviceNumbers& numbers, std::optional<LabelValues> labels);

DevicePredictions predict(Card& card, ResidentRows& rows, std::span<const LinearFunction> functions,
                          Loss loss, const PredictionForm& form);

std::vector<LabelWeight> bin_margins(Card& card, const RowMargins& rows, double total_weight);

}  // namespace talweg::gpu
