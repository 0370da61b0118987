#include "core/batch/set_builder.hpp"

#include <fmt/format.h>

#include "core/base/across_ranks.hpp"
#include "core/base/memory.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/fit.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

std::vector<UnseenLevels> unseen_levels(const Design& design, Index group) {
  std::map<Index, std::vector<Index>> marks;  // For each category, the columns of its levels.
  for (Index column = 0; column < std::ssize(design.recipe->columns); ++column) {
    const Monomial& monomial = design.recipe->columns[column];
    if (monomial.size() == 1 && design.recipe->variables[monomial[0].variable].category)
      marks[monomial[0].variable].push_back(column);
  }
  std::vector<UnseenLevels> all;
  for (const auto& [variable, columns] : marks) {
    std::vector<Index> counts(columns.size() + 1);  // The baseline's is last.
    design.for_each_block([&](const RowBlock& block) {
      for (Index i = 0; i < block.columns.rows; ++i) {
        const auto marked = [&](Index column) { return block.columns(i, column) != 0; };
        if (block.weight(i) > 0) ++counts[std::ranges::find_if(columns, marked) - columns.begin()];
      }
    });
    counts = added(design.ranks(), std::move(counts));
    if (counts.back() == 0) all.push_back({group, columns, true});
    UnseenLevels others{group};
    for (std::size_t k = 0; k < columns.size(); ++k) {
      if (counts[k] == 0) others.columns.push_back(columns[k]);
    }
    if (!others.columns.empty()) all.push_back(std::move(others));
  }
  // A level can also have a slope of its own, as in x:c.
  UnseenLevels slopes{group};
  for (Index column = 0; column < std::ssize(design.recipe->columns); ++column) {
    const Monomial& monomial = design.recipe->columns[column];
    const auto is_level = [&](const auto& factor) {
      return static_cast<bool>(design.recipe->variables[factor.variable].category);
    };
    if (monomial.size() > 1 && std::ranges::any_of(monomial, is_level))
      slopes.columns.push_back(column);
  }
  if (slopes.columns.empty()) return all;
  std::vector<Index> nonzeros(design.recipe->columns.size());
  design.for_each_block([&](const RowBlock& block) {
    for (const Index column : slopes.columns) {
      for (Index i = 0; i < block.columns.rows; ++i)
        nonzeros[column] += block.weight(i) > 0 && block.columns(i, column) != 0 ? 1 : 0;
    }
  });
  nonzeros = added(design.ranks(), std::move(nonzeros));
  std::erase_if(slopes.columns, [&](Index column) { return nonzeros[column] > 0; });
  if (!slopes.columns.empty()) all.push_back(std::move(slopes));
  return all;
}

/// The number of members, once their results are known to fit in memory.
Index with_room(Index members, const Design& design) {
  constexpr double kBytesPerTerm = 5 * sizeof(double);
  require_memory(kBytesPerTerm * static_cast<double>(members * design.coefficient_count()),
                 "the coefficients of that many fits");
  return members;
}

}  // namespace

SetBuilder::SetBuilder(const Design& design, const FitOptions& options, Index members)
    : fits{.statuses = std::vector(with_room(members, design), Status::interrupted),
           .rows = std::vector<Index>(members),
           .objectives = std::vector<double>(members, NAN),
           .r2 = std::vector<double>(members, NAN),
           .coefficients = large_vector<double>(members * design.coefficient_count(), NAN)},
      models{design.grouping, design.target_names, stacked(design.terms, design.margins()),
             std::vector<Basis>(members), fits.coefficients},
      remarks(members),
      design_(design),
      options_(options),
      routes_(members, Route::together) {
  if (options.standard_errors || options.bootstrap > 0)
    fits.standard_errors = fits.lower = fits.upper = fits.coefficients;
}

void SetBuilder::fit_separately(Index member, const std::function<Design()>& design,
                                Executor& executor, const FitOptions& options) {
  routes_[member] = Route::separate;
  try {
    const Design own = design();
    record(member, fit_one(executor, own, options,
                           static_cast<double>(own.row_count()) /
                               static_cast<double>(design_.row_count())));
    if (!design_.grouping) return;
    const std::vector<UnseenLevels> unseen = unseen_levels(own, member);
    const std::scoped_lock lock(unseen_mutex_);
    models.unseen.append_range(unseen);
  } catch (const InputError& error) {
    routes_[member] = Route::refused;
    fits.statuses[member] = Status::not_converged;
    remarks[member] = error.what();
  }
}

void SetBuilder::record(Index member, Fit fit) {
  fits.statuses[member] = fit.status;
  fits.rows[member] = fit.rows;
  remarks[member] = !usable(fit.status) ? fit.message : fit.warnings.empty() ? "" : fit.warnings[0];
  if (!usable(fit.status)) return;
  fits.objectives[member] = fit.objective.value_or(NAN);
  if (design_.terms.intercept()) fits.r2[member] = fit.metric("r2").value_or(NAN);
  std::ranges::copy(fit.coefficients, row(fits.coefficients, member).begin());
  std::ranges::copy(fit.model.weights, row(models.weights, member).begin());
  models.own_bases[member] = std::move(fit.model.basis);
  for (std::size_t j = 0; j < fit.inference.size(); ++j) {
    const std::optional<Inference>& found = fit.inference[j];
    if (!found) continue;
    row(fits.standard_errors, member)[j] = found->standard_error;
    row(fits.lower, member)[j] = found->lower;
    row(fits.upper, member)[j] = found->upper;
  }
}

void SetBuilder::set_error(Index member, Index term, double standard_error, double critical) {
  const double coefficient = row(fits.coefficients, member)[term];
  row(fits.standard_errors, member)[term] = standard_error;
  row(fits.lower, member)[term] = coefficient - critical * standard_error;
  row(fits.upper, member)[term] = coefficient + critical * standard_error;
}

Fit SetBuilder::finish(const std::string& plan, bool interrupted) && {
  const Index members = models.size();
  if (std::ranges::count(routes_, Route::refused) == members) throw InputError(remarks[0]);
  const std::string_view noun = design_.grouping ? "groups" : "targets";
  Fit fit{options_};
  fit.observations = fit.rows =
      design_.grouping ? design_.row_count() : std::ranges::max(fits.rows);
  label_fit(design_, fit);
  const Index together = std::ranges::count(routes_, Route::together);
  fit.plan = together == 0 ? "each by a descent of its own"
             : together == members
                 ? plan
                 : fmt::format("{}; {} by a descent of their own", plan, members - together);

  const auto warn = [&](bool answered, std::string_view problem) {
    std::vector<Index> found;
    for (Index k = 0; k < members; ++k) {
      if (usable(fits.statuses[k]) == answered && !remarks[k].empty()) found.push_back(k);
    }
    if (found.empty()) return;
    fit.warnings.push_back(fmt::format("{} of the {} {} {} {}{} {}: {}", found.size(), members,
                                       noun, found.size() == 1 ? "has" : "have", problem,
                                       found.size() == 1 ? "," : ", such as", models.name(found[0]),
                                       remarks[found[0]]));
  };
  const auto answered = std::ranges::find_if(fits.statuses, usable);
  if (interrupted) {
    fit.status = Status::interrupted;
    fit.message = fmt::format("stopped before all the {} were fitted", noun);
  } else if (answered == fits.statuses.end()) {
    fit.status = fits.statuses[0];
    fit.message =
        fmt::format("none of the {} has an answer; for {}: {}", noun, models.name(0), remarks[0]);
  } else {
    fit.status = *answered;
    fit.message = fmt::format("{} of {} {} fitted", std::ranges::count_if(fits.statuses, usable),
                              members, noun);
    warn(false, "no answer");
    warn(true, "a warning");
  }
  std::ranges::stable_sort(models.unseen, {}, &UnseenLevels::group);
  fit.model.loss = options_.loss;
  fit.model.shape = loss_of(design_, options_).shape;
  fit.model.basis = models.shared_basis;
  fit.model.weights.resize(design_.coefficient_count());
  fit.model.set = std::make_shared<ModelSet>(std::move(models));
  fit.set = std::make_shared<FitSet>(std::move(fits));
  return fit;
}

}  // namespace talweg
