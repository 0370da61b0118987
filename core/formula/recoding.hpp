#pragma once

#include "core/formula/recipe.hpp"
#include "talweg/options.hpp"

// The stable basis centres a product only if all its factors are terms too. They are not in
// `g + g:poly(x, 6)`, nor is the intercept in `g + poly(x, 6) - 1`, and raw powers of a year are
// all but dependent. But `g*poly(x, 6)` and `g + poly(x, 6)` span the same functions, so an
// unpenalised fit is solved in those terms, and its coefficients are then recoded.
namespace talweg {

/// More levels than this are eliminated, and are solved as they are written.
inline constexpr Index kMaxRecodedTerms = 2000;

/// The same functions as a design's terms, with each category measured from its baseline.
struct Contrasts {
  Basis terms;
  /// For each of those, the written term that it stands for. They match one to one.
  std::vector<Index> written;
  std::vector<Monomial> written_monomials;  ///< Of those written terms.
  /// For each written term, those of these whose coefficients add up to its own. The one that
  /// stands for it is first.
  std::vector<std::vector<Index>> parts;
};

/// Null unless they would centre a power or a product that the written terms leave raw. It adds the
/// stored columns that they need to the recipe.
std::shared_ptr<const Contrasts> find_contrasts(const std::vector<Monomial>& written,
                                                Recipe& recipe);

/// The design to solve in place of this one, if there is one. It has the same rows.
std::optional<Design> recoded_design(const Design& design, const FitOptions& options);

inline bool is_recoded(const Recipe* recipe) {
  return recipe != nullptr && !recipe->recoding.empty();
}

/// The design's term names, in the order in which they were written.
std::vector<std::string> written_names(const Design& design);

/// From a coefficient for each of a design's terms to those of the terms as written.
template <class Number>
std::vector<Number> as_written(std::vector<Number> coefficients, const Recipe* recipe) {
  if (!is_recoded(recipe)) return coefficients;
  std::vector<Number> sums(coefficients.size());
  for (std::size_t j = 0; j < sums.size(); ++j) {
    for (const Index part : recipe->recoding[j]) sums[j] += coefficients[part];
  }
  return sums;
}

}  // namespace talweg
