#include "core/solve/answer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/if_finite.hpp"
#include "core/inference/inference.hpp"

namespace talweg {
namespace {

/// Double-double leaves dust of about this relative size where the exact answer is zero.
constexpr double kDust = 1e-26;

bool exact_to_dust(const Problem& problem, const Optimum& optimum) {
  return optimum.arithmetic == Arithmetic::double_double && !problem.penalty.active() &&
         optimum.loss.kind == Loss::squared;
}

void clear_dust(Optimum& optimum) {
  const double dust = kDust * std::sqrt(optimum.totals.target_squares);
  for (std::size_t j = 0; j < optimum.state.size(); ++j) {
    const double norm = optimum.model->norms[j];
    if (norm > 0 && std::abs(optimum.state[j].hi) * norm <= dust) optimum.state[j] = {};
  }
}

/// Zeroes the coefficients that cancelled in the change of basis.
void clear_cancelled(const Optimum& optimum, ExtendedVector& coefficients) {
  std::vector<double> bulk(coefficients.size());
  for (Index j = 0; j < std::ssize(bulk); ++j) {
    for (const auto& entry : optimum.frame->coordinates.expansions().column(j)) {
      bulk[entry.row] += std::abs(entry.value.hi * optimum.state[j].hi);
    }
  }
  for (std::size_t j = 0; j < bulk.size(); ++j) {
    if (std::abs(coefficients[j].hi) <= kDust * bulk[j]) coefficients[j] = {};
  }
}

std::string list_terms(const Problem& problem, std::span<const Index> terms) {
  constexpr std::size_t kShown = 12;
  std::string list;
  for (const Index j : terms.first(std::min(terms.size(), kShown))) {
    list += (list.empty() ? "" : ", ") + problem.design.term_names[j];
  }
  return terms.size() > kShown ? fmt::format("{} and {} more", list, terms.size() - kShown) : list;
}

void warn_of_dependence(const Problem& problem, const Optimum& optimum, Fit& fit) {
  std::vector<Index> constant;
  std::vector<Index> dependent;
  for (Index j = 0; j < problem.size(); ++j) {
    if (optimum.frame->statistics.terms[j].constant) {
      constant.push_back(j);
    } else if (std::ranges::binary_search(optimum.model->undetermined, j)) {
      dependent.push_back(j);
    }
  }
  if (!constant.empty()) {
    fit.warnings.push_back(
        fmt::format("constant, so given a coefficient of 0: {}", list_terms(problem, constant)));
  }
  if (problem.penalty.active() || !usable(optimum.status)) return;
  constexpr std::string_view kChoice = "of the equally good fits, this has the least coefficients";
  if (problem.size() > problem.used_rows) {
    fit.warnings.push_back(fmt::format("there are more terms ({}) than rows ({}); {}",
                                       problem.size(), problem.used_rows, kChoice));
  } else if (!dependent.empty() && dependent.back() >= problem.design.terms.first_slope()) {
    fit.warnings.push_back(
        fmt::format("linearly dependent: {}; {}", list_terms(problem, dependent), kChoice));
  }
}

std::string stop_message(const Problem& problem, const Optimum& optimum) {
  if (optimum.status == Status::converged) return "at the optimum";
  if (optimum.status == Status::interrupted) return "stopped before the optimum";
  if (optimum.status == Status::no_optimum) {
    const bool logistic = optimum.loss.kind == Loss::logistic;
    if (optimum.steps == 0)
      return logistic ? "there is no optimum: every row has the same label"
                      : "there is no optimum: every count is 0";
    return fmt::format(
        "there is no optimum: the terms separate {}, so some coefficients grow for ever; add a "
        "penalty, such as --lambda 1e-4",
        logistic ? "some rows of one label from all rows of the other"
                 : "some rows whose counts are all 0 from the rest");
  }
  if (optimum.steps == problem.options.steps) return "--steps ran out before the optimum";
  return problem.penalty.active()
             ? "the terms are too ill-conditioned to reach the optimum; use fewer, or a larger "
               "--lambda"
             : "the terms are too ill-conditioned to reach the optimum; use fewer, or a penalty";
}

}  // namespace

std::vector<double> written_coefficients(const Problem& problem, const Optimum& optimum) {
  const Frame& frame = *optimum.frame;
  ExtendedVector monomial = frame.coordinates.monomial_coefficients(optimum.state);
  const double shift = frame.basis.target_shift * frame.basis.target_scale;
  if (frame.basis.intercept()) monomial[0] += to_extended(shift);
  if (exact_to_dust(problem, optimum) && frame.coordinates.trivial())
    clear_cancelled(optimum, monomial);
  const int target_exponent = std::ilogb(frame.basis.target_scale);
  std::vector<double> coefficients(monomial.size());
  for (Index j = 0; j < problem.size(); ++j) {
    if (frame.statistics.terms[j].constant || monomial[j].hi == 0) continue;
    coefficients[j] = std::ldexp(monomial[j].hi, frame.coordinates.exponent(j) - target_exponent);
    const bool matters = std::abs(monomial[j].hi) > 1e-30;
    if (!std::isfinite(coefficients[j]) || (matters && !std::isnormal(coefficients[j]))) {
      throw InputError(fmt::format(
          "the coefficient of {} is beyond the range of float64; rescale its columns or the target",
          problem.design.term_names[j]));
    }
  }
  return coefficients;
}

std::vector<double> penalty_scales(const Problem& problem, const Optimum& optimum) {
  std::vector<double> scales(problem.size());
  for (Index j = 0; j < problem.size(); ++j) {
    const TermStatistics::Entry& term = optimum.frame->statistics.terms[j];
    if (term.constant && problem.options.standardize) continue;
    scales[j] = std::ldexp(term.scale, -optimum.frame->coordinates.exponent(j));
  }
  return scales;
}

double as_objective(const Problem& problem, const Basis& basis, double sum) {
  return sum / problem.divisor() / basis.target_scale / basis.target_scale;
}

std::vector<Metric> training_metrics(const Problem& problem, const Optimum& optimum,
                                     const Basis& basis, const RowTotals& totals) {
  const Basis& stable = optimum.frame->basis;
  const RowTotals& target = optimum.totals;
  // Without an intercept, R² compares with predicting zero.
  const double explained_by_mean =
      stable.intercept() ? target.target * target.target / target.weight : 0;
  const double variation = target.target_squares - explained_by_mean;
  const double units = stable.target_scale / basis.target_scale;
  const double unexplained = 2 * totals.loss * units * units / variation;
  const auto freedom = static_cast<double>(problem.used_rows - optimum.model->rank);
  const auto null_freedom = static_cast<double>(problem.used_rows - stable.first_slope());
  return {{"mae", if_finite(totals.absolute / totals.weight / basis.target_scale)},
          {"rmse", if_finite(std::sqrt(2 * totals.loss / totals.weight) / basis.target_scale)},
          {"r2", if_finite(1 - unexplained)},
          {"adjusted_r2",
           freedom > 0 ? if_finite(1 - unexplained * null_freedom / freedom) : std::nullopt}};
}

std::vector<Metric> scored_metrics(const Problem& problem, const Model& model,
                                   std::span<const double> margins) {
  Scorer scorer(problem.options.loss, problem.host().threads());
  const bool at_hand =
      !margins.empty() && model.basis.target_shift == 0 && model.basis.target_scale == 1;
  problem.design.for_each_block([&](const RowBlock& block) {
    at_hand ? scorer.add(block, margins)
            : scorer.add(block, margins_of(model, block, problem.host().threads()));
  });
  return scorer.metrics(problem.ranks());
}

Model model_of(const Optimum& optimum) {
  return {.basis = optimum.frame->basis,
          .weights = to_double(optimum.frame->coordinates.weights(optimum.state)),
          .loss = optimum.loss.kind};
}

void describe_optimum(const Problem& problem, Optimum& optimum, Fit& fit) {
  if (exact_to_dust(problem, optimum)) clear_dust(optimum);
  const Basis& basis = optimum.frame->basis;
  fit.status = optimum.status;
  fit.message = stop_message(problem, optimum);
  fit.steps = optimum.steps;
  fit.coefficients = written_coefficients(problem, optimum);
  fit.objective = if_finite(as_objective(problem, basis, optimum.totals.loss + optimum.penalty));
  fit.gap = if_finite(as_objective(problem, basis, optimum.gap));
  fit.model = model_of(optimum);
  fit.metrics = optimum.loss.kind == Loss::squared
                    ? training_metrics(problem, optimum, basis, optimum.totals)
                    : scored_metrics(problem, fit.model, optimum.margins);
  if (optimum.loss.kind == Loss::huber) fit.huber_delta = optimum.loss.delta / basis.target_scale;
  if (fit.status == Status::no_optimum) fit.gap.reset();
  for (Index k = 0; k < std::ssize(optimum.gaps) && problem.options.history; ++k)
    fit.history.push_back({k, as_objective(problem, basis, optimum.gaps[k])});
  if (wants_inference(problem) && usable(fit.status)) {
    fit.inference = infer(problem, optimum, fit.coefficients);
  }
  warn_of_dependence(problem, optimum, fit);
}

}  // namespace talweg
