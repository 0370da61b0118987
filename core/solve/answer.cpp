#include "core/solve/answer.hpp"

#include <algorithm>

#include "core/base/if_finite.hpp"
#include "core/base/option.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/recoding.hpp"
#include "core/inference/constant_span.hpp"
#include "core/inference/inference.hpp"
#include "core/model/scorer.hpp"
#include "core/model/target_transform.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/descent.hpp"

namespace talweg {
namespace {

/// Double-double leaves an error of about this relative size where the exact answer is zero.
constexpr double kExtendedNoise = 1e-26;

bool has_extended_digits(const Optimum& optimum) {
  const Problem& problem = optimum.objective->problem;
  return optimum.iterate.arithmetic == Arithmetic::double_double && !problem.penalty.active() &&
         problem.family.quadratic;
}

void zero_negligible(Optimum& optimum) {
  const double noise = kExtendedNoise * std::sqrt(optimum.iterate.sums.totals.target_squares);
  for (std::size_t j = 0; j < optimum.coefficients.size(); ++j) {
    const double norm = optimum.solver->norms[j];
    if (norm > 0 && std::abs(optimum.coefficients[j].hi) * norm <= noise)
      optimum.coefficients[j] = {};
  }
}

/// Zeroes the coefficients that cancelled in the change of basis.
void zero_cancelled(const Optimum& optimum, ExtendedVector& in_monomials) {
  std::vector<double> parts(in_monomials.size());
  for (Index j = 0; j < std::ssize(parts); ++j) {
    for (const auto& entry : optimum.objective->coordinates.expansions().column(j))
      parts[entry.row] += std::abs(entry.value.hi * optimum.coefficients[j].hi);
  }
  for (std::size_t j = 0; j < parts.size(); ++j) {
    if (std::abs(in_monomials[j].hi) <= kExtendedNoise * parts[j]) in_monomials[j] = {};
  }
}

std::string list_terms(const Problem& problem, std::span<const Index> terms) {
  constexpr std::size_t kShown = 12;
  std::string list;
  std::string last;  // The levels of a category after a | all bear its name.
  std::size_t count = 0;
  for (const Index j : terms) {
    const std::string before = std::exchange(last, coefficient_name(problem.design, j));
    if (last != before && ++count <= kShown) list += (list.empty() ? "" : ", ") + last;
  }
  return count > kShown ? fmt::format("{} and {} more", list, count - kShown) : list;
}

void warn_of_dependence(const Optimum& optimum, Fit& fit) {
  const Problem& problem = optimum.objective->problem;
  std::vector<Index> constant;
  std::vector<Index> dependent;
  for (Index j = 0; j < problem.size() - problem.design.absorbed_terms; ++j) {
    if (optimum.objective->terms[j].constant) {
      if (!problem.penalty.bounded() || optimum.coefficients[j].hi == 0) constant.push_back(j);
    } else if (!optimum.objective->terms[j].fixed &&
               std::ranges::binary_search(optimum.solver->undetermined, j)) {
      dependent.push_back(j);
    }
  }
  if (!constant.empty()) {
    fit.warnings.push_back(
        fmt::format("constant, so given a coefficient of 0: {}", list_terms(problem, constant)));
  }
  if (!problem.penalty.spares_any() || !usable(optimum.status)) return;
  const bool arbitrary =
      is_recoded(problem.design.recipe.get()) || problem.penalty.active() || problem.skips_gram();
  const std::string_view choice = arbitrary
                                      ? "this is one of the equally good fits"
                                      : "of the equally good fits, this has the least coefficients";
  if (problem.size() > problem.used_rows && !problem.penalty.active() &&
      problem.design.absorbed_terms == 0) {
    fit.warnings.push_back(fmt::format("there are more terms ({}) than rows ({}); {}",
                                       problem.size(), problem.used_rows, choice));
  } else if (!dependent.empty() && dependent.back() >= problem.design.terms.first_slope()) {
    fit.warnings.push_back(
        fmt::format("linearly dependent: {}; {}", list_terms(problem, dependent), choice));
  }
}

/// Those that have a real part in the direction of recession.
std::vector<Index> separating_terms(const Optimum& optimum) {
  constexpr double kMinShare = 0.02;
  const Objective& objective = *optimum.objective;
  std::vector<Index> terms = objective.varying_terms();
  if (optimum.recession.empty()) {
    std::erase_if(terms, [&](Index j) {
      return !std::ranges::binary_search(optimum.solver->undetermined, j);
    });
    return terms;
  }
  const ExtendedVector direction = objective.coordinates.in_monomials(optimum.recession);
  const auto part = [&](Index j) { return std::abs(direction[j].hi) * objective.terms[j].sd; };
  double largest = 0;
  for (const Index j : terms) largest = std::max(largest, part(j));
  std::erase_if(terms, [&](Index j) { return part(j) < kMinShare * largest; });
  return terms;
}

/// If the terms are all levels of one category, and its baseline moves too, the names of the levels
/// whose own predictions grow. The terms themselves would name just those that do not.
std::string separating_levels(const Optimum& optimum, std::span<const Index> terms) {
  constexpr double kMinShare = 0.25;
  const Objective& objective = *optimum.objective;
  const Recipe* recipe = objective.problem.design.recipe.get();
  if (recipe == nullptr || !objective.basis.intercept() || terms.empty() ||
      objective.basis.terms[terms.back()].column >= std::ssize(recipe->columns))
    return "";
  const ExtendedVector direction = objective.coordinates.in_monomials(
      optimum.recession.empty() ? optimum.coefficients : optimum.recession);
  const Index variable = recipe->columns[objective.basis.terms[terms[0]].column][0].variable;
  if (!recipe->variables[variable].category) return "";
  std::vector<double> changes(recipe->levels[variable].names.size(), direction[0].hi);
  for (const Index j : terms) {
    const Term& term = objective.basis.terms[j];
    const Monomial& factors = recipe->columns[term.column];
    if (term.parent != kNone || factors.size() > 1 || factors[0].variable != variable) return "";
    changes[factors[0].level] += std::ldexp(direction[j].hi, objective.coordinates.exponent(j));
  }
  for (double& change : changes) change = std::abs(change);
  const double least = kMinShare * std::ranges::max(changes);
  if (changes[recipe->baseline_levels[variable]] < least) return "";
  std::vector<std::string> names;
  for (Index level = 0; level < std::ssize(changes); ++level) {
    if (changes[level] >= least) names.push_back(recipe->name({{variable, level}}));
  }
  return listed(names);
}

std::string stop_message(const Optimum& optimum) {
  const Problem& problem = optimum.objective->problem;
  if (optimum.status == Status::converged) return "at the optimum";
  if (optimum.status == Status::interrupted) return "stopped before the optimum";
  if (optimum.status == Status::no_optimum) {
    if (optimum.steps == 0)
      return fmt::format("there is no optimum: {}", problem.family.degenerate);
    const std::vector<Index> terms = separating_terms(optimum);
    const std::string levels = separating_levels(optimum, terms);
    return fmt::format(
        "there is no optimum: the terms separate {}, so {} for ever; {}", problem.family.separated,
        !levels.empty() ? fmt::format("the linear prediction for {} grows", levels)
        : terms.empty() ? "some coefficients grow"
        : terms.size() == 1
            ? fmt::format("the coefficient of {} grows", list_terms(problem, terms))
            : fmt::format("the coefficients of {} grow", list_terms(problem, terms)),
        problem.penalty.lambda > 0 ? fmt::format("raise a {} of 0", Option::penalty_factor)
                                   : "add a penalty, such as " + spelt(Option::lambda, "1e-4"));
  }
  if (optimum.steps == problem.options.steps)
    return fmt::format("{} ran out before the optimum", Option::steps);
  return "the terms are too ill-conditioned to reach the optimum; use fewer, or " +
         (problem.penalty.lambda > 0 ? fmt::format("a larger {}", Option::lambda) : "a penalty");
}

/// Σ w (t − mean)², in the units of the basis's target.
double target_variation(const Optimum& optimum) {
  const Basis& basis = optimum.objective->basis;
  RowTotals totals = optimum.iterate.sums.totals;
  if (!basis.intercept()) {  // The target was not shifted, so its sums would cancel.
    const Basis level{
        {Term{}}, totals.target / totals.weight / basis.target_scale, basis.target_scale};
    totals = optimum.objective->problem.data.evaluate({level, {}, {}}).totals;
  }
  return totals.target_squares - totals.target * totals.target / totals.weight;
}

/// Unset if it overflows.
std::optional<Smearing> smearing_of(const Problem& problem, const Model& model,
                                    const TargetTransform& transform) {
  if (problem.family.has_corner) return transform.smear(0);  // A quantile passes through as it is.
  std::vector<double> sums(2);
  // Squared loss's margins are η − t.
  problem.data.visit_margins({model.basis, to_extended(model.weights), {}},
                             [&](const RowBlock& rows, const std::vector<double>& margins) {
                               for (Index i = 0; i < std::ssize(margins); ++i) {
                                 if (rows.weight(i) == 0) continue;
                                 const Smearing part =
                                     transform.smear(-margins[i] / model.basis.target_scale);
                                 sums[0] += rows.weight(i) * part.first;
                                 sums[1] += rows.weight(i) * part.second;
                               }
                             });
  sums = added(problem.design.ranks(), std::move(sums));
  if (!std::isfinite(sums[0] + sums[1])) return std::nullopt;
  return Smearing{sums[0] / problem.total_weight, sums[1] / problem.total_weight};
}

std::vector<Metric> metrics_of(const Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  const Iterate& last = optimum.iterate;
  // Only the objective is flat at the optimum, so any other metric feels the last step.
  const bool flat = problem.family.may_lack_optimum() && !problem.penalty.active();
  if (flat || optimum.gap <= 1e-22 * (std::abs(last.sums.totals.loss) + optimum.penalty))
    return scored_metrics(problem, last.point(objective));
  return scored_metrics(
      problem,
      {objective.basis, objective.coordinates.in_basis(optimum.coefficients), objective.loss});
}

/// Puts those that rounding has left beside a bound on it.
void meet_bounds(const Objective& objective, std::vector<double>& coefficients) {
  const Penalty& penalty = objective.problem.penalty;
  for (Index j = 0; j < objective.size() && penalty.bounded(); ++j) {
    if (objective.terms[j].fixed) continue;
    double& value = coefficients[j];
    const Basis& basis = objective.basis;
    const double shift =
        j < basis.first_slope() ? std::abs(basis.target_shift) + 1e-9 / basis.target_scale : 0;
    value = std::clamp(value, penalty.lower[j], penalty.upper[j]);
    for (const double bound : {penalty.lower[j], penalty.upper[j]}) {
      if (std::abs(value - bound) <= 2 * kEpsilon * (shift + std::abs(value))) value = bound;
    }
  }
}

}  // namespace

std::vector<double> written_coefficients(const Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  const Basis& basis = objective.basis;
  ExtendedVector monomial = objective.coordinates.in_monomials(optimum.coefficients);
  if (basis.intercept()) monomial[0] += to_extended(basis.target_shift * basis.target_scale);
  if (has_extended_digits(optimum) && objective.coordinates.trivial())
    zero_cancelled(optimum, monomial);

  const int target_exponent = std::ilogb(basis.target_scale);
  std::vector<double> coefficients(monomial.size());
  for (Index j = 0; j < objective.size(); ++j) {
    if ((objective.terms[j].constant && !objective.problem.penalty.bounded()) ||
        monomial[j].hi == 0)
      continue;
    coefficients[j] =
        std::ldexp(monomial[j].hi, objective.coordinates.exponent(j) - target_exponent);
    const bool matters = std::abs(monomial[j].hi) > 1e-30;
    if (!std::isfinite(coefficients[j]) || (matters && !std::isnormal(coefficients[j]))) {
      throw InputError(fmt::format(
          "the coefficient of {} is beyond the range of float64; rescale its columns or the target",
          coefficient_name(objective.problem.design, j)));
    }
  }
  meet_bounds(objective, coefficients);
  return as_written(std::move(coefficients), objective.problem.design.recipe.get());
}

std::vector<double> penalty_scales(const Objective& objective) {
  std::vector<double> scales(objective.size());
  for (Index j = 0; j < objective.size(); ++j) {
    const TermStatistics& term = objective.terms[j];
    if (term.constant && objective.problem.options.standardize) continue;
    scales[j] = std::ldexp(term.scale, -objective.coordinates.exponent(j));
  }
  return scales;
}

double as_objective(const Problem& problem, const Basis& basis, double sum) {
  return sum / problem.divisor() / basis.target_scale / basis.target_scale;
}

void describe_least_squares(const Optimum& optimum, const Basis& basis, const RowTotals& totals,
                            bool centred, Fit& fit) {
  const Problem& problem = optimum.objective->problem;
  const Basis& stable = optimum.objective->basis;
  const double variation =
      centred ? target_variation(optimum) : optimum.iterate.sums.totals.target_squares;
  const double units = stable.target_scale / basis.target_scale;
  const double unexplained = 2 * totals.loss * units * units / variation;
  const double freedom = problem.observations - static_cast<double>(optimum.solver->rank);
  const double null_freedom = problem.observations - (centred ? 1 : 0);
  fit.uncentred_r2 = !centred;
  fit.metrics = {
      {"mae", if_finite(totals.absolute / totals.weight / basis.target_scale)},
      {"rmse", if_finite(std::sqrt(2 * totals.loss / totals.weight) / basis.target_scale)},
      {"r2", if_finite(1 - unexplained)},
      {"adjusted_r2",
       freedom > 0 ? if_finite(1 - unexplained * null_freedom / freedom) : std::nullopt}};
}

std::vector<Metric> scored_metrics(const Problem& problem, const Point& point) {
  Scorer scorer(point.loss, problem.threads());
  if (problem.data.on_device() || problem.multinomial()) {
    scorer.add(problem.data, point);
    return scorer.metrics(nullptr);
  }
  problem.data.visit_margins(point, [&](const RowBlock& rows, std::vector<double> margins) {
    const double unit = 1 / point.basis.target_scale;
    for (double& margin : margins) margin = margin * unit + point.basis.target_shift;
    scorer.add(rows, margins);
  });
  return scorer.metrics(problem.design.ranks());
}

Model model_of(const Optimum& optimum) {
  const Objective& objective = *optimum.objective;
  return {.basis = objective.basis,
          .weights = to_double(objective.coordinates.in_basis(optimum.coefficients)),
          .loss = objective.loss.kind,
          .shape = objective.loss.shape};
}

void finish_fit(const Problem& problem, Fit& fit) {
  const FitOptions& options = problem.options;
  const bool clustered = !problem.design.clusterings.empty();
  if (!usable(fit.status)) return;
  fit.model.recipe = problem.design.recipe;
  if (options.loss == Loss::negative_binomial && fit.model.shape < kPoissonTheta) {
    fit.theta = fit.model.shape;
  } else if (estimates_shape(options)) {
    fit.warnings.push_back(
        "θ has no optimum: the counts vary no more than Poisson's do, so this is the Poisson fit");
  }
  if (options.standard_errors && problem.multinomial() && !problem.penalty.active() &&
      !problem.wants_inference()) {
    fit.warnings.push_back(fmt::format(
        "there are no standard errors for a multinomial of over {} coefficients, but for {}'s",
        kMaxMultinomialErrors, Option::bootstrap));
  } else if ((clustered || options.errors != Errors::classical) && fit.inference.empty() &&
             options.bootstrap == 0) {
    fit.warnings.push_back(fmt::format("{} has no effect: there are no standard errors {}",
                                       clustered ? Option::cluster : Option::errors,
                                       problem.penalty.bounded()         ? "with bounds"
                                       : problem.penalty.active()        ? "with a penalty"
                                       : options.method == Method::plain ? "after plain steps"
                                       : problem.family.dispersion == Dispersion::undefined
                                           ? fmt::format("for {} loss", problem.family.name)
                                       : options.standard_errors ? "without more rows than terms"
                                                                 : "unless they are asked for"));
  }
  if (const std::optional<TargetTransform> transform = TargetTransform::of(fit.model))
    fit.model.smearing = smearing_of(problem, fit.model, *transform);
}

void describe_optimum(Optimum& optimum, Fit& fit) {
  if (has_extended_digits(optimum)) zero_negligible(optimum);
  const Objective& objective = *optimum.objective;
  const Problem& problem = objective.problem;
  const auto in_units = [&](double sum) { return as_objective(problem, objective.basis, sum); };
  fit.status = optimum.status;
  fit.message = stop_message(optimum);
  fit.plan = optimum.plan.name();
  fit.steps = optimum.steps;
  fit.coefficients = written_coefficients(optimum);
  for (Index j = 0; j < problem.size() && problem.penalty.bounded(); ++j) {
    if (objective.terms[j].fixed) continue;
    if (fit.coefficients[j] == problem.penalty.lower[j] ||
        fit.coefficients[j] == problem.penalty.upper[j])
      fit.at_bounds.push_back(coefficient_name(problem.design, j));
  }
  fit.objective = if_finite(in_units(optimum.iterate.sums.totals.loss + optimum.penalty));
  if (fit.status != Status::no_optimum) fit.gap = if_finite(in_units(optimum.gap));
  fit.model = model_of(optimum);
  const bool infers = problem.wants_inference() && usable(fit.status);
  if (infers &&
      (!problem.family.canonical || optimum.plan.direction == Direction::conjugate_gradients))
    factorise_information(optimum);
  const std::vector<double> constant =
      problem.family.quadratic || (infers && !problem.multinomial()) ? constant_combination(optimum)
                                                                     : std::vector<double>();
  // Before the other metrics, whose pass checks all that a GPU has said by then.
  std::vector<Metric> inferred = infers ? infer(optimum, constant, fit) : std::vector<Metric>();
  if (problem.family.quadratic) {
    describe_least_squares(optimum, objective.basis, optimum.iterate.sums.totals, !constant.empty(),
                           fit);
  } else {
    fit.metrics = metrics_of(optimum);
  }
  for (Metric& metric : inferred) {
    if (!std::ranges::contains(fit.metrics, metric.name, &Metric::name))
      fit.metrics.push_back(std::move(metric));
  }
  if (problem.family.has_delta && !problem.family.has_corner)
    fit.huber_delta = objective.loss.delta / objective.basis.target_scale;
  for (Index k = 0; k < std::ssize(optimum.gaps) && problem.options.history; ++k)
    fit.history.push_back({k, in_units(optimum.gaps[k])});
  warn_of_dependence(optimum, fit);
  for (Index label = 0; label < problem.loss.labels; ++label) {
    if (objective.label_weights[label] == 0 && problem.design.terms.intercept())
      fit.warnings.push_back(fmt::format("no row has the label {}, so its probability is 0",
                                         problem.design.labels.names[label]));
  }
  finish_fit(problem, fit);
}

}  // namespace talweg
