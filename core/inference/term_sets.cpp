#include "core/inference/term_sets.hpp"

#include <map>
#include <set>

#include "core/formula/recoding.hpp"

namespace talweg {

std::vector<TermSet> term_sets(const Design& design) {
  const Recipe* recipe = design.recipe.get();
  if ((recipe == nullptr || recipe->features > 0) && design.terms.linear() && design.margins() == 1)
    return {};
  // A matrix's variables are its columns.
  const auto factors_of = [&](Index column) {
    return recipe != nullptr ? recipe->columns[column] : Monomial{{column}};
  };
  const auto name_of = [&](Index variable) {
    return recipe != nullptr ? recipe->name({{variable}}) : design.column_names[variable];
  };
  const bool recoded = is_recoded(recipe);
  struct Found {
    TermSet set;
    Index variables = 0;
    bool has_levels = false;
  };
  std::vector<Found> found;
  std::map<std::set<Index>, std::size_t> places;
  const std::vector<Term>& terms = design.terms.terms;
  for (Index j = design.terms.first_slope(); j < design.terms.size(); ++j) {
    std::set<Index> variables;
    bool has_levels = false;
    Monomial factors = recoded ? recipe->contrasts->written_monomials[j] : Monomial();
    for (Index k = j; k != kNone; k = terms[k].parent)
      factors.append_range(factors_of(terms[k].column));
    for (const Power& power : factors) {
      variables.insert(power.variable);
      has_levels = has_levels || power.level != kNone;
    }
    const auto [place, fresh] = places.emplace(variables, found.size());
    if (fresh) {
      std::string name;
      for (const Index variable : variables) name += (name.empty() ? "" : ":") + name_of(variable);
      found.push_back({{std::move(name)}, std::ssize(variables), has_levels});
    }
    found[place->second].set.terms.push_back(j);
  }
  // Of all the products up to a degree, no one asked for those of a and b as a set.
  const bool written = recipe != nullptr && !recipe->terms.formula.empty();
  std::vector<TermSet> sets;
  for (Found& each : found) {
    // A multinomial's variable has coefficients for each label.
    std::vector<Index>& own = each.set.terms;
    const Index count = std::ssize(own);
    own.resize(count * design.margins());
    for (Index k = count; k < std::ssize(own); ++k) own[k] = own[k - count] + design.terms.size();
    if (each.has_levels || (own.size() > 1 && (written || each.variables == 1)))
      sets.push_back(std::move(each.set));
  }
  return sets;
}

}  // namespace talweg
