#include "core/model/device_predictions.hpp"

#include <ranges>

#include "core/dataset/backends.hpp"
#include "core/model/scorer.hpp"
#include "core/objective/stacking.hpp"
#include "talweg/error.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {

DevicePredictions predictions_on_device(const Model& model, const MatrixView& columns,
                                        std::span<const double> offsets, PredictionForm form) {
  if (!columns.on_device()) throw InputError("the columns are not on a card");
  if (model.set && model.set->grouping)
    throw InputError("a model of groups predicts from a table, which names them");
  require_predictors(model, columns, offsets);
  std::vector<LinearFunction> functions;
  for (Index k = 0; k < (model.set ? model.set->size() : 1); ++k) {
    const Model own = model.set ? member_of(model, k) : model;
    const Basis basis = unstacked(own.basis);
    for (const auto weights : own.weights | std::views::chunk(basis.size()))
      functions.push_back({basis, to_extended(std::span(weights))});
  }
  const std::vector<double> numbers(model.basis.stacked() ? functions.size() : 0);
  if (form.classes.size() != numbers.size()) form.classes = numbers;
  if (columns.rows == 0) return {{nullptr, form.element, 0, std::ssize(functions), columns.device}};
  const std::shared_ptr<Backend> card = borrow_cuda(columns.device);
  return card->accelerator()->predict(*card->load({columns, {}, {}, offsets}), functions,
                                      model.loss, form);
}

DeviceArray predict_on_device(const Model& model, const MatrixView& columns,
                              std::span<const double> offsets) {
  const bool single = columns.precision == Precision::float32;
  return predictions_on_device(model, columns, offsets,
                               {.element = single ? Element::float32 : Element::float64})
      .values;
}

}  // namespace talweg
