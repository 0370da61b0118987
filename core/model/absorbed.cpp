#include "core/model/absorbed.hpp"

#include "core/base/option.hpp"
#include "core/formula/table_design.hpp"
#include "core/objective/coordinates.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// The intercept of the terms as written.
double constant_of(const Model& model) {
  const Basis& basis = model.basis;
  return Coordinates(basis, false).in_monomials(to_extended(model.weights))[0].hi /
             basis.target_scale +
         basis.target_shift;
}

}  // namespace

bool absorbs(const Model& model) { return model.recipe && model.recipe->absorbs_as_offsets(); }

std::vector<std::pair<std::string, Index>> absorbed_levels(const Model& model) {
  std::vector<std::pair<std::string, Index>> all;
  if (!absorbs(model)) return all;
  all.reserve(model.recipe->absorbed.size());
  for (const auto& [variable, effects] : model.recipe->absorbed)
    all.emplace_back(model.recipe->variables[variable].label(), std::ssize(effects));
  return all;
}

void require_absorbable(const Design& design, const FitOptions& options) {
  if (design.absorbed_terms == 0) return;
  const auto refuse = [](bool given, const std::string& option) {
    if (given)
      throw InputError(
          fmt::format("{} cannot go with a | in the formula; write + factor(…)", option));
  };
  refuse(options.method == Method::plain, spelt(Option::method, "plain"));
  refuse(family_of(options.loss).has_corner, spelt(Option::loss, name_of(options.loss)));
  refuse(options.bootstrap > 0, spelt(Option::bootstrap));
  refuse(options.errors == Errors::hc3, spelt(Option::errors, "hc3"));
}

void absorb(const Design& design, Fit& fit) {
  if (design.absorbed_terms == 0) return;
  Model& model = fit.model;
  const Index listed = design.terms.size() - design.absorbed_terms;
  const auto recipe = std::make_shared<Recipe>(*design.recipe);
  Index next = listed;
  for (Absorbed& category : recipe->absorbed) {
    category.effects.resize(recipe->levels[category.variable].names.size());
    for (double& effect : category.effects) {
      effect = model.weights[next] * model.basis.terms[next].scale / model.basis.target_scale;
      ++next;
    }
  }
  model.recipe = recipe;
  const auto keep = [&](auto& list, Index first, Index end) {
    if (!list.empty()) list = {list.begin() + first, list.begin() + end};
  };
  keep(model.basis.terms, 0, listed);
  keep(model.weights, 0, listed);
  keep(model.column_names, 0, std::ssize(recipe->columns));
  const Index first = hidden_terms(model);
  keep(fit.terms, first, listed);
  keep(fit.coefficients, first, listed);
  keep(fit.inference, first, listed);
}

std::vector<AbsorbedEffects> absorbed_effects(const Model& model) {
  std::vector<AbsorbedEffects> all;
  if (!absorbs(model)) return all;
  const Recipe& recipe = *model.recipe;
  double constant = constant_of(model);
  all.reserve(recipe.absorbed.size());
  for (const Absorbed& category : recipe.absorbed) {
    all.push_back({recipe.variables[category.variable].label(),
                   recipe.levels[category.variable].names, category.effects});
    if (all.size() == 1) continue;
    constant += category.effects.front();
    for (double& effect : all.back().effects) effect -= category.effects.front();
  }
  for (double& effect : all.front().effects) effect += constant;
  return all;
}

Design absorbed_design(const Design& design, const Table& table, const Model& model) {
  Design listed = design;
  listed.terms.terms.resize(model.basis.size());
  listed.term_names.resize(model.basis.size());
  listed.column_names = model.column_names;
  listed.absorbed_terms = 0;
  listed.recipe = model.recipe;
  return std::make_shared<TableDesigner>(table, model.recipe->terms)->design_like(listed, {});
}

}  // namespace talweg
