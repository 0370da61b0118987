#pragma once

#include "talweg/backend/accelerator.hpp"

namespace talweg {

/// For columns that are on a card.
DevicePredictions predictions_on_device(const Model& model, const MatrixView& columns,
                                        std::span<const double> offsets, PredictionForm form);

}  // namespace talweg
