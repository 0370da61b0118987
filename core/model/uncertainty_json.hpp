#pragma once

#include "core/model/sealed_json.hpp"
#include "talweg/fit.hpp"

// The parts of a model file that intervals and tests rest on. Format 1 has none of them, so the
// readers take each as optional. They throw InputError for parts that do not fit together.
namespace talweg {

/// The covariance, the smearing and the training ranges.
Json model_uncertainty_json(const Model& model);
void read_model_uncertainty(const Json& json, Model& model);

/// The kind of standard errors, and the joint tests. They are also keys of a fit's own JSON.
Json fit_uncertainty_json(const Fit& fit);
void read_fit_uncertainty(const Json& json, Fit& fit);

}  // namespace talweg
