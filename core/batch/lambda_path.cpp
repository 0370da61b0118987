#include "core/batch/lambda_path.hpp"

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
  const Survey found = survey(penalised);
  const Frame& frame = *found.frame;
  const ExtendedVector gradient = frame.coordinates.state_gradient(
      found.at_zero
          ? found.at_zero->audit.gradient
          : problem.audit(frame.basis, {}, ExtendedVector(problem.size()), Arithmetic::float64)
                .gradient);
  const double level = frame.basis.intercept() ? gradient[0].hi : 0;
  double varying = 0;
  double log_curvatures = 0;
  for (Index j = frame.basis.first_slope(); j < problem.size(); ++j) {
    const TermStatistics::Entry& term = frame.statistics.terms[j];
    if (term.constant) continue;
    steepest_ = std::max(steepest_, std::abs(gradient[j].hi - level * term.mean) / term.scale);
    log_curvatures += 2 * std::log(term.deviation / term.scale);
    ++varying;
  }
  const double mean = -level / problem.total_weight;
  const Loss loss = problem.options.loss;
  const double row_curvature = mean == 0                ? 1
                               : loss == Loss::poisson  ? mean
                               : loss == Loss::logistic ? mean * (1 - mean)
                                                        : 1;
  steepest_ /= problem.divisor() * frame.basis.target_scale;
  curvature_ =
      std::exp(log_curvatures / varying) * row_curvature * problem.total_weight / problem.divisor();
  if (!std::isnormal(steepest_) || !std::isnormal(curvature_)) steepest_ = curvature_ = 1;
}

std::vector<double> LambdaPath::values(double p, double l1_ratio) const {
  const double share = Penalty{1, p, l1_ratio}.l1_share();
  // The l1 part holds every coefficient at 0, or the other part holds them at a thousandth.
  const double sparse_top = share > 0 ? steepest_ / share : HUGE_VAL;
  const double smooth_top =
      share < 1 ? steepest_ / std::pow(1e-3 * steepest_ / curvature_, p - 1) / (1 - share)
                : HUGE_VAL;
  const double decades = decades_ + (share == 0 ? 5 * (p - 1) : std::min(-std::log10(share), 4.0));
  std::vector<double> lambdas(kPathLength);
  for (int k = 0; k < kPathLength; ++k)
    lambdas[k] =
        std::min(sparse_top, smooth_top) * std::pow(10.0, -decades * k / (kPathLength - 1));
  return lambdas;
}

std::vector<std::vector<double>> coefficient_path(const Design& design, const FitOptions& options,
                                                  std::span<const double> lambdas) {
  validate(options);
  Executor executor(options, {});
  Problem problem(design, options, executor);
  problem.on_path = true;
  Optimum optimum;
  std::vector<std::vector<double>> path;
  for (const double lambda : lambdas) {
    problem.penalty.lambda = lambda;
    optimum = find_optimum(problem, std::nullopt, std::move(optimum));
    if (optimum.status == Status::interrupted) break;
    path.push_back(usable(optimum.status) ? written_coefficients(problem, optimum)
                                          : std::vector<double>());
  }
  return path;
}

}  // namespace talweg
