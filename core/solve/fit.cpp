// A fit from start to end. The loop is in descent.cpp, and it asks its Dataset for sums, which the
// kernels make in cpu/cpu_rows.cpp or cuda/rows.cu.

#include "core/solve/fit.hpp"

#include <algorithm>
#include <array>

#include "core/base/option.hpp"
#include "core/batch/bootstrap.hpp"
#include "core/batch/groups.hpp"
#include "core/batch/targets.hpp"
#include "core/formula/recoding.hpp"
#include "core/model/absorbed.hpp"
#include "core/objective/limits.hpp"
#include "core/objective/stacking.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/plain.hpp"

namespace talweg {
namespace {

/// Empty for proportions. A table's design has already told them from labels.
Levels labels_of(const Design& design) {
  const auto is_share = [](double target) { return target > 0 && target < 1; };
  if (!design.labels.names.empty() || design.recipe ||
      (!design.rows.columns.on_device() && std::ranges::any_of(design.rows.target, is_share)))
    return design.labels;
  return {{"0", "1"}, {0, 1}};
}

}  // namespace

Fit fit(const Design& design, const FitOptions& options) {
  const Stopwatch clock;
  validate(options);
  Executor executor = choose_backend(options, workload_of(design, options));
  Fit result = fit_on(executor, design, options);
  absorb(design, result);
  if (options.lambda == 0 && (options.p != 2 || options.l1_ratio != 0)) {
    result.notices.push_back(fmt::format("there is no penalty: {} and {} act only with {} above 0",
                                         Option::p, Option::l1_ratio, Option::lambda));
  }
  if (options.lambda == 0 && !options.penalty_factors.empty()) {
    result.notices.push_back(fmt::format("there is no penalty: {} acts only with a {} above 0",
                                         Option::penalty_factor, Option::lambda));
  }
  result.seconds = clock.seconds();
  return result;
}

Fit fit_on(Executor& executor, const Design& design, const FitOptions& options,
           const std::optional<Plan>& forced) {
  const Stopwatch clock;
  validate(options);
  if ((design.grouping || !design.target_names.empty()) && !options.plain.checkpoint.empty())
    throw InputError(
        fmt::format("{} is for one fit, not for groups or several targets", Option::checkpoint));
  require_absorbable(design, options);
  require_known_terms(design, options);
  if (const std::optional<Design> recoded = recoded_design(design, options))
    return fit_on(executor, *recoded, options, forced);
  Fit fit = executor.run_command([&] {
    if (design.grouping) return fit_groups(executor, design, options);
    if (design.target_names.empty()) return fit_one(executor, design, options, 1, forced);
    Dataset data(executor, design, loss_of(design, options));
    return data.verified([&] { return fit_targets(data, design, options); });
  });
  executor.describe(fit);
  fit.seconds = clock.seconds();
  return fit;
}

Fit fit_one(Executor& executor, const Design& design, const FitOptions& options, double share,
            const std::optional<Plan>& forced) {
  // The rows go to the backend once. If that is a GPU, the CPU then checks what it said of them.
  Dataset data(executor, design, loss_of(design, options), share);
  return data.verified([&] { return fit_and_resample(data, design, options, forced); });
}

Fit fit_and_resample(Dataset& data, const Design& design, const FitOptions& options,
                     const std::optional<Plan>& forced) {
  if (options.bootstrap == 0) return fit_dataset(data, design, options, forced);
  FitOptions bare = options;
  bare.standard_errors = false;
  Fit fit = fit_dataset(data, design, bare, forced);
  if (usable(fit.status)) add_bootstrap(data, design, options, fit);
  return fit;
}

Fit fit_dataset(Dataset& data, const Design& design, const FitOptions& options,
                const std::optional<Plan>& forced) {
  const Problem problem(design, options, data);
  Fit fit{options};
  if (options.method == Method::plain) {
    fit_plain(problem, fit);
  } else {
    // It makes a plan, surveys the rows for a stable basis and a start, and descends.
    Optimum optimum = find_optimum(problem, options.steps, {}, forced);
    describe_optimum(optimum, fit);
  }
  fit.rows = problem.used_rows;
  fit.observations = static_cast<Index>(std::min(problem.observations, 9e18));
  label_fit(design, fit);
  return fit;
}

void label_fit(const Design& design, Fit& fit) {
  fit.options.on_progress = {};
  fit.options.on_notice = {};
  fit.rows_dropped = design.rows_dropped + design.row_count() - fit.rows;
  fit.terms = design.margins() > 1 ? coefficient_names(design) : written_names(design);
  fit.model.column_names = design.column_names;
  fit.model.recipe = design.recipe;
  fit.model.ranges = design.ranges;
  if (family_of(fit.options.loss).targets == Targets::labels) fit.model.labels = labels_of(design);
  fit.notices = design.notices;
}

std::string_view name_of(Status status) {
  constexpr std::array<std::string_view, 6> kNames{"not_converged", "converged",  "completed",
                                                   "diverged",      "no_optimum", "interrupted"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::optional<double> Fit::metric(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found == metrics.end() ? std::nullopt : found->value;
}

}  // namespace talweg
