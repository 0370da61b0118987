#pragma once

#include "core/formula/monomial.hpp"
#include "core/model/sealed_json.hpp"
#include "talweg/fit.hpp"

// A model file's lists that have an entry for each term or column. A long one is written as a few
// plain arrays, without those that the rest imply. Readers take either form.
namespace talweg {

Json basis_to_json(const Model& model);
/// Sets the terms and the weights.
void read_basis(const Json& json, Model& model);

Json monomials_to_json(const std::vector<Monomial>& monomials);
std::vector<Monomial> monomials_from_json(const Json& json);

Json column_names_to_json(const Model& model);
/// Once the model has its recipe.
std::vector<std::string> column_names_from_json(const Json& json, const Model& model);

/// The names, coefficients and inference.
Json terms_to_json(const Fit& fit);
/// Once the fit has its model.
void read_terms(const Json& json, Fit& fit);

}  // namespace talweg
