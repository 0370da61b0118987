#include "core/formula/recoding.hpp"

#include <ranges>

namespace talweg {
namespace {

bool is_level(const Power& power, const Recipe& recipe) {
  return recipe.variables[power.variable].category;
}

/// How many are powers or products of numbers.
Index count_curved(const std::vector<Monomial>& monomials, const Recipe& recipe) {
  return std::ranges::count_if(monomials, [&](const Monomial& monomial) {
    int degree = 0;
    for (const Power& power : monomial) degree += is_level(power, recipe) ? 0 : power.exponent;
    return degree > 1;
  });
}

/// Each product of all its numeric factors and some of its levels.
std::vector<Monomial> with_some_levels(const Monomial& monomial, const Recipe& recipe) {
  std::vector<Monomial> products(1);
  for (const Power& power : monomial) {
    const std::size_t count = products.size();
    if (is_level(power, recipe)) products.append_range(std::vector(products));
    for (Monomial& product : std::span(products).first(count)) product.push_back(power);
  }
  return products;
}

}  // namespace

std::shared_ptr<const Contrasts> find_contrasts(const std::vector<Monomial>& written,
                                                Recipe& recipe) {
  if (!recipe.cells.empty() || std::ranges::none_of(recipe.variables, &Variable::category) ||
      count_curved(written, recipe) == 0)
    return nullptr;
  // A baseline's indicator is 1 less the others, so leaving it out of a product keeps the span.
  std::vector<Monomial> monomials = written;
  std::map<Monomial, Index> written_of;
  for (Monomial& monomial : monomials) {
    std::erase_if(monomial, [&](const Power& power) {
      return is_level(power, recipe) && power.level == recipe.baseline_levels[power.variable];
    });
    written_of.emplace(monomial, &monomial - monomials.data());
  }
  if (monomials == written || written_of.size() < written.size()) return nullptr;
  std::vector<Monomial> slopes = monomials;
  const bool intercept = std::erase(slopes, Monomial()) > 0;
  TermTree tree = arrange_terms(slopes, intercept);
  const bool gains_intercept = intercept && !written.front().empty();
  if (!gains_intercept &&
      count_curved(tree.columns, recipe) >= count_curved(recipe.columns, recipe))
    return nullptr;

  const auto contrasts = std::make_shared<Contrasts>(Contrasts{std::move(tree.terms)});
  std::map<Monomial, Index> places;
  for (const Monomial& monomial : tree.monomials) {
    places.emplace(monomial, places.size());
    contrasts->written.push_back(written_of.at(monomial));
    contrasts->written_monomials.push_back(written[written_of.at(monomial)]);
  }
  // A contrast is the sum of the cells of its own formula term that have its levels.
  const auto variables_of = std::views::transform(&Power::variable);
  for (std::size_t j = 0; j < written.size(); ++j) {
    std::vector<Index>& parts = contrasts->parts.emplace_back();
    for (const Monomial& part : with_some_levels(monomials[j], recipe)) {
      const auto found = written_of.find(part);
      if (found != written_of.end() &&
          std::ranges::equal(written[found->second] | variables_of, written[j] | variables_of))
        parts.push_back(places.at(part));
    }
  }
  std::map<Monomial, Index> columns;
  for (const Monomial& column : recipe.columns) columns.emplace(column, columns.size());
  for (Term& term : std::span(contrasts->terms.terms).subspan(intercept ? 1 : 0)) {
    const auto [column, fresh] = columns.emplace(tree.columns[term.column], columns.size());
    if (fresh) recipe.columns.push_back(column->first);
    term.column = column->second;
  }
  return contrasts;
}

std::optional<Design> recoded_design(const Design& design, const FitOptions& options) {
  const Recipe* recipe = design.recipe.get();
  // A penalty, bounds and plain steps each depend on how the terms are written.
  if (recipe == nullptr || !recipe->contrasts || !recipe->recoding.empty() || options.lambda > 0 ||
      options.nonnegative || !options.bounds.empty() || options.method == Method::plain ||
      design.margins() > 1)
    return std::nullopt;
  Design recoded = design;
  recoded.terms = recipe->contrasts->terms;
  for (Index j = 0; j < recoded.terms.size(); ++j)
    recoded.term_names[j] = design.term_names[recipe->contrasts->written[j]];
  const auto own = std::make_shared<Recipe>(*recipe);
  own->recoding = recipe->contrasts->parts;
  recoded.recipe = own;
  return recoded;
}

std::vector<std::string> written_names(const Design& design) {
  if (!is_recoded(design.recipe.get())) return design.term_names;
  std::vector<std::string> names;
  for (const std::vector<Index>& parts : design.recipe->recoding)
    names.push_back(design.term_names[parts.front()]);
  return names;
}

}  // namespace talweg
