#include <fmt/format.h>

#include "core/formula/monomial.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

void require_length(std::string_view what, Index length, std::string_view unit, Index wanted) {
  if (length == wanted) return;
  throw InputError(
      fmt::format("there are {} {}, but the predictors have {} {}", length, what, wanted, unit));
}

}  // namespace

Design make_design(const MatrixView& predictors, std::span<const double> target,
                   const MatrixTerms& terms) {
  if (predictors.rows <= 0) throw InputError("the predictors have no rows");
  require_length("targets", std::ssize(target), "rows", predictors.rows);
  if (!terms.weights.empty())
    require_length("weights", std::ssize(terms.weights), "rows", predictors.rows);
  if (!terms.names.empty())
    require_length("names", std::ssize(terms.names), "columns", predictors.columns);

  if (!terms.offsets.empty())
    require_length("offsets", std::ssize(terms.offsets), "rows", predictors.rows);

  Design design;
  design.rows = {predictors, target, terms.weights, terms.offsets};
  if (!terms.labels.empty() && terms.labels.size() != 2)
    throw InputError("a target has two labels, or none");
  design.labels.names = terms.labels;
  design.column_names = terms.names;
  for (Index j = std::ssize(terms.names); j < predictors.columns; ++j) {
    design.column_names.push_back("c" + std::to_string(j + 1));
  }
  const auto column_name = [&](const Power& power) { return design.column_names[power.variable]; };
  if (terms.degree == 1) {  // The common case needs no search for factors.
    require_term_count(static_cast<double>(predictors.columns + 1));
    design.terms.terms.reserve(predictors.columns + 1);
    for (Index j = terms.intercept ? kNone : 0; j < predictors.columns; ++j)
      design.terms.terms.push_back({kNone, j});
    design.term_names.reserve(predictors.columns + 1);
    if (terms.intercept) design.term_names.push_back(monomial_name({}, column_name));
    design.term_names.insert(design.term_names.end(), design.column_names.begin(),
                             design.column_names.end());
  } else {
    if (terms.degree == 0)
      throw InputError("the degree is 0, but for a matrix it must be 1 or more");
    TermTree tree = arrange_terms(
        products_up_to(terms.degree, std::vector<bool>(predictors.columns)), terms.intercept);
    design.terms = std::move(tree.terms);
    for (const Monomial& monomial : tree.monomials)
      design.term_names.push_back(monomial_name(monomial, column_name));
  }
  if (design.terms.size() == 0) throw InputError("the model has no terms, not even an intercept");
  return design;
}

}  // namespace talweg
