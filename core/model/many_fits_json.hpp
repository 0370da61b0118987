#pragma once

#include "core/model/sealed_json.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {

/// A matrix of a FitSet, as a list of rows with null for NaN.
Json rows_to_json(std::span<const double> matrix, Index columns);
/// Each group's label, or list of labels.
Json labels_to_json(const Grouping& grouping);

/// Adds a fit's groups, targets or resamples to its model file.
void write_many_fits(const Fit& fit, Json& json);
/// Into a fit that has the rest of its model. Throws InputError if the parts do not fit together.
void read_many_fits(const Json& json, Fit& fit);

}  // namespace talweg
