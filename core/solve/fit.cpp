#include "core/solve/fit.hpp"

#include <algorithm>
#include <array>

#include "core/solve/answer.hpp"
#include "core/solve/plain.hpp"

namespace talweg {

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 5> kNames{"not_converged", "converged", "completed",
                                                   "diverged", "interrupted"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::optional<double> Fit::metric(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : found->value;
}

Workload workload_of(const Design& design, const FitOptions& options) {
  const MatrixView& columns = design.rows.columns;
  Workload work{
      .stored_bytes = static_cast<double>(
          columns.rows * (columns.columns * columns.element_bytes() + Index{sizeof(double)})),
      .rows = static_cast<double>(columns.rows),
      .terms = static_cast<double>(design.terms.size()),
      .grams = 1};
  if (options.method == Method::plain) {
    work.grams = 2;
    const auto steps = static_cast<double>(options.plain.fast_forward ? 0 : plain_steps(options));
    (steps_from_gram(design, options) ? work.gram_steps : work.row_steps) = steps;
  }
  return work;
}

Fit fit_on(Executor& executor, const Design& design, const FitOptions& options) {
  validate(options);
  const Problem problem(design, options, executor);
  Fit fit;
  if (options.method == Method::plain) {
    fit_plain(problem, fit);
  } else {
    Optimum optimum = find_optimum(problem, options.steps);
    describe_optimum(problem, optimum, fit);
  }
  fit.backend = executor.backend().name();
  fit.backend_reason = executor.reason();
  fit.warnings.insert(fit.warnings.end(), executor.warnings().begin(), executor.warnings().end());
  fit.rows = problem.used_rows;
  fit.rows_dropped = design.rows_dropped + design.rows.columns.rows - problem.used_rows;
  fit.terms = design.term_names;
  fit.model.column_names = design.column_names;
  fit.model.recipe = design.recipe;
  fit.seconds = problem.clock.seconds();
  return fit;
}

Fit fit(const Design& design, const FitOptions& options) {
  const Stopwatch clock;
  validate(options);
  Executor executor(options, workload_of(design, options));
  Fit result = fit_on(executor, design, options);
  result.seconds = clock.seconds();
  return result;
}

}  // namespace talweg
