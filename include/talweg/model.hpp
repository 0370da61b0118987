#pragma once

#include <memory>
#include <string>
#include <vector>

#include "talweg/design.hpp"

namespace talweg {

/// A fitted function. It predicts from a stable basis: at a high degree, even correctly rounded
/// coefficients of the terms as written would mispredict.
struct Model {
  Basis basis;
  std::vector<double> weights;  ///< Parallel to the basis.
  std::vector<std::string> column_names;
  std::shared_ptr<const Recipe> recipe;
};

/// One prediction for each row of the model's stored columns. Zero threads means all.
std::vector<double> predict(const Model& model, const MatrixView& columns, int threads = 0);

}  // namespace talweg
