#include "core/batch/lambda_path.hpp"

#include "core/dataset/backends.hpp"
#include "core/objective/survey.hpp"
#include "core/solve/answer.hpp"
#include "talweg/tune.hpp"

namespace talweg {

LambdaPath::LambdaPath(const Problem& problem)
    : decades_(problem.size() > std::max<Index>(problem.used_rows, 100) ? 3
               : problem.design.terms.chain()                           ? 9
                                                                        : 5) {
  Problem penalised = problem;
  penalised.penalty = {.lambda = 1};
  const Survey found = survey(penalised, true);
  problem.data.verifier().end_fit(true);
  const Objective& objective = *found.objective;
  const ExtendedVector gradient = objective.coordinates.solver_gradient(found.at_zero.gradient);
  const double level = objective.basis.intercept() ? gradient[0].hi : 0;
  double varying = 0;
  double log_curvatures = 0;
  for (Index j = objective.basis.first_slope(); j < problem.size(); ++j) {
    const TermStatistics& term = objective.terms[j];
    if (term.constant) continue;
    steepest_ = std::max(steepest_, std::abs(gradient[j].hi - level * term.mean) / term.scale);
    log_curvatures += 2 * std::log(term.sd / term.scale);
    ++varying;
  }
  const double mean = -level / problem.total_weight;
  // The survey's gradient is of squared loss. At the mean, a row's slope is its residual times the
  // curvature over dμ/dη, which is the mean itself under a log link.
  const Family& family = problem.family;
  const double row_curvature =
      mean == 0 || family.of_residual
          ? 1
          : scalar::weighted_loss(problem.loss, family.link(mean), mean, 1).curvature;
  steepest_ *= (family.canonical ? 1 : row_curvature / mean) /
               (problem.divisor() * objective.basis.target_scale);
  curvature_ =
      std::exp(log_curvatures / varying) * row_curvature * problem.total_weight / problem.divisor();
  if (!std::isnormal(steepest_) || !std::isnormal(curvature_)) steepest_ = curvature_ = 1;
}

std::vector<double> LambdaPath::values(double p, double l1_ratio, int extension) const {
  constexpr int kExtensionLength = 20;
  constexpr double kExtensionDecades = 4;
  const double share = Penalty{1, p, l1_ratio}.l1_share();
  // The l1 part holds every coefficient at 0, or the other part holds them at a thousandth.
  const double sparse_top = share > 0 ? steepest_ / share : HUGE_VAL;
  const double smooth_top =
      share < 1 ? steepest_ / std::pow(1e-3 * steepest_ / curvature_, p - 1) / (1 - share)
                : HUGE_VAL;
  const double decades = decades_ + (share == 0 ? 5 * (p - 1) : std::min(-std::log10(share), 4.0));
  std::vector<double> lambdas(extension == 0 ? kPathLength : kExtensionLength);
  for (int k = 0; k < std::ssize(lambdas); ++k) {
    const double down =
        extension == 0
            ? decades * k / (kPathLength - 1)
            : decades + kExtensionDecades * (extension - 1 + (k + 1.0) / kExtensionLength);
    lambdas[k] = std::min(sparse_top, smooth_top) * std::pow(10.0, -down);
  }
  return lambdas;
}

std::vector<std::vector<double>> coefficient_path(const Design& design, const FitOptions& options,
                                                  std::span<const double> lambdas) {
  validate(options);
  Executor executor(open_cpu(options.threads), nullptr, OnFault::fail);
  Dataset data(executor, design, loss_of(design, options));
  Problem problem(design, options, data);
  problem.on_path = true;
  Optimum optimum;
  std::vector<std::vector<double>> path;
  for (const double lambda : lambdas) {
    problem.penalty.lambda = lambda;
    optimum = find_optimum(problem, std::nullopt, std::move(optimum));
    if (optimum.status == Status::interrupted) break;
    path.push_back(usable(optimum.status) ? written_coefficients(optimum) : std::vector<double>());
  }
  return path;
}

}  // namespace talweg
