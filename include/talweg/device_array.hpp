#pragma once

#include <memory>
#include <span>

#include "talweg/matrix_view.hpp"

namespace talweg {

struct Model;

enum class Element { float64, float32, int64, int32, int16, int8, uint8, boolean };

/// Values in a card's memory, by rows and with no gaps. They are ready for work on any stream.
struct DeviceArray {
  std::shared_ptr<void> data;
  Element element = Element::float64;
  Index rows = 0;
  Index columns = 1;
  int device = 0;
};

/// As `predict`, for columns that are on a card. The result is there too, in their precision,
/// with a column for each target.
DeviceArray predict_on_device(const Model& model, const MatrixView& columns,
                              std::span<const double> offsets = {});

}  // namespace talweg
