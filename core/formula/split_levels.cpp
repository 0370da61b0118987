#include "core/formula/split_levels.hpp"

namespace talweg {

std::vector<Monomial> split_levels(const Formula& formula, const Recipe& recipe) {
  std::set<Monomial> present(formula.terms.begin(), formula.terms.end());
  if (formula.intercept) present.emplace();
  std::vector<std::vector<Index>> first_levels;
  double count = formula.intercept ? 1 : 0;
  for (const Monomial& term : formula.terms) {
    std::vector<Index>& firsts = first_levels.emplace_back(term.size(), kNone);
    double products = 1;
    for (std::size_t k = 0; k < term.size(); ++k) {
      if (!formula.variables[term[k].variable].category) continue;
      Monomial rest = term;
      rest.erase(rest.begin() + static_cast<Index>(k));
      firsts[k] = present.contains(rest) ? 1 : 0;
      if (rest.empty()) present.emplace();  // All its levels add up to an intercept.
      products *=
          static_cast<double>(std::ssize(recipe.levels[term[k].variable].names) - firsts[k]);
    }
    count += products;
  }
  require_term_count(count);

  std::vector<Monomial> monomials;
  for (std::size_t t = 0; t < formula.terms.size(); ++t) {
    std::vector<Monomial> products{formula.terms[t]};
    for (std::size_t k = 0; k < formula.terms[t].size(); ++k) {
      if (first_levels[t][k] == kNone) continue;
      const Index levels = std::ssize(recipe.levels[formula.terms[t][k].variable].names);
      std::vector<Monomial> split;
      for (Index level = first_levels[t][k]; level < levels; ++level) {
        for (const Monomial& product : products) split.emplace_back(product)[k].level = level;
      }
      products = std::move(split);
    }
    monomials.insert(monomials.end(), products.begin(), products.end());
  }
  return monomials;
}

}  // namespace talweg
