#include <fmt/format.h>

#include "core/backends.hpp"
#include "talweg/error.hpp"
#include "talweg/model.hpp"

namespace talweg {

std::vector<double> predict(const Model& model, const MatrixView& columns, int threads) {
  if (columns.columns != std::ssize(model.column_names)) {
    throw InputError(fmt::format("the model takes {} columns, but there are {}",
                                 model.column_names.size(), columns.columns));
  }
  std::vector<double> predictions(columns.rows);
  if (columns.rows == 0) return predictions;
  // With a target of zero, the residual is the prediction in the basis's units.
  open_cpu(threads)->audit({columns, {}, {}}, model.basis, widen(model.weights),
                           Arithmetic::float64, predictions);
  const double unit = 1 / model.basis.target_scale;
  for (double& prediction : predictions) prediction *= unit;
  return predictions;
}

}  // namespace talweg
