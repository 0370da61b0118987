#include "core/batch/tune.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/base/if_finite.hpp"
#include "core/base/moments.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/batch/lambda_path.hpp"
#include "core/solve/fit.hpp"

namespace talweg {
namespace {

/// Sorted, without repeats, and never empty.
template <class T>
std::vector<T> distinct(std::vector<T> values, T otherwise) {
  if (values.empty()) return {otherwise};
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

struct Grid {
  Grid(int degree, const FitOptions& options, const TuneOptions& lists)
      : degrees(distinct(lists.degrees, degree)),
        ps(distinct(lists.ps, options.p)),
        l1_ratios(distinct(lists.l1_ratios, options.l1_ratio)),
        steps(distinct<std::optional<double>>({lists.step_sizes.begin(), lists.step_sizes.end()},
                                              options.plain.step)) {
    if (!lists.lambdas.empty()) lambdas = distinct(lists.lambdas, 0.0);
    std::ranges::reverse(lambdas);
  }

  std::size_t for_each_degree() const {
    return ps.size() * l1_ratios.size() * steps.size() *
           (lambdas.empty() ? std::size_t{kPathLength} : lambdas.size());
  }

  void add_candidates(int degree, const Problem& whole, std::vector<Candidate>& candidates) const {
    std::optional<LambdaPath> path;
    if (lambdas.empty()) path.emplace(whole);
    for (const double p : ps) {
      for (const double l1_ratio : l1_ratios) {
        for (const double lambda : path ? path->values(p, l1_ratio) : lambdas) {
          for (const std::optional<double>& step : steps)
            candidates.push_back({degree, lambda, p, l1_ratio, step});
        }
      }
    }
  }

  std::vector<int> degrees;
  std::vector<double> ps;
  std::vector<double> l1_ratios;
  std::vector<std::optional<double>> steps;
  std::vector<double> lambdas;
};

FitOptions options_for(FitOptions options, const Candidate& candidate) {
  options.lambda = candidate.lambda;
  options.p = candidate.p;
  options.l1_ratio = candidate.l1_ratio;
  options.plain.step = candidate.step;
  return options;
}

void average_folds(Candidate& candidate) {
  std::vector<double> scored = candidate.fold_errors;
  std::erase_if(scored, [](double error) { return std::isnan(error); });
  if (!usable(candidate.status) || scored.empty()) {
    candidate.error_se.reset();
    return;
  }
  const Moments errors = Moments::of(scored);
  candidate.error = if_finite(errors.average());
  if (scored.size() > 1)
    candidate.error_se =
        if_finite(errors.deviation() / std::sqrt(static_cast<double>(scored.size() - 1)));
}

std::optional<std::size_t> choose(const std::vector<Candidate>& candidates, Rule rule) {
  const auto error = [](const Candidate& candidate) { return candidate.error.value_or(HUGE_VAL); };
  auto best = std::ranges::min_element(candidates, {}, error);
  if (!best->error) return std::nullopt;
  if (rule == Rule::one_standard_error) {
    const double limit = error(*best) + best->error_se.value_or(0);
    best = std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
      return std::tuple(error(candidate) > limit, candidate.degree, -candidate.lambda,
                        error(candidate));
    });
  }
  return best - candidates.begin();
}

void explain_failure(Tuning& tuning) {
  const Status status = tuning.candidates.front().status;
  if (usable(status))
    throw InputError(
        "no held-out row could be scored: each has a level that its fold's model has not seen, or "
        "overflows");
  tuning.fit.status = status;
  tuning.fit.message =
      status == Status::diverged     ? "every candidate diverged in some fold; use a smaller --step"
      : status == Status::no_optimum ? "no candidate has an optimum in every fold; give a --lambda "
                                       "above 0, or fewer --folds if a label is rare"
                                     : "no candidate reached its optimum in every fold";
}

}  // namespace

void validate(const FitOptions& options, const TuneOptions& tune_options) {
  const Grid grid(1, options, tune_options);
  for (const double lambda : grid.lambdas.empty() ? std::vector{1.0} : grid.lambdas) {
    for (const double p : grid.ps) {
      for (const double l1_ratio : grid.l1_ratios) {
        for (const std::optional<double>& step : grid.steps)
          validate(options_for(options, {1, lambda, p, l1_ratio, step}));
      }
    }
  }
  if (!options.plain.checkpoint.empty()) throw InputError("--checkpoint is for fit, not for tune");
  if (tune_options.folds < 2)
    throw InputError(fmt::format("--folds is {}, but it must be 2 or more", tune_options.folds));
  if (const auto share = tune_options.holdout; share && !(*share > 0 && *share < 1)) {
    throw InputError(fmt::format("--holdout is {}, but it must be between 0 and 1", *share));
  }
}

Tuning tune_on(Executor* executor, Folds& folds, int degree, const FitOptions& options,
               const TuneOptions& tune_options) {
  const Stopwatch clock;
  const Grid grid(degree, options, tune_options);
  // The highest degree goes first, so that too many terms are refused at once.
  folds.set_degree(grid.degrees.back());
  Design whole = folds.whole();
  std::optional<Executor> own;
  if (executor == nullptr) {
    Workload work = workload_of(whole, options);
    const auto designs = static_cast<double>(folds.count() * grid.degrees.size());
    work.runs = static_cast<double>(grid.for_each_degree());
    work.grams *= designs * (options.loss == Loss::squared ? 1 : work.runs / 3);
    work.row_steps *= designs;
    work.gram_steps *= designs;
    executor = &own.emplace(options, work);
  }

  Tuning tuning{.fit = {options}, .folds = folds.count()};
  const auto total =
      static_cast<Index>(grid.for_each_degree() * grid.degrees.size()) * folds.count();
  Index done = 0;
  const auto report = [&](Index fits) {
    return !options.on_progress ||
           options.on_progress({done += fits, total, clock.seconds(), false});
  };
  Index unscored = 0;
  int current = grid.degrees.back();
  const auto move_to = [&](int wanted) {
    if (std::exchange(current, wanted) == wanted) return;
    whole = {};
    folds.set_degree(wanted);
    whole = folds.whole();
  };
  for (const int each : grid.degrees) {
    move_to(each);
    const std::size_t first = tuning.candidates.size();
    grid.add_candidates(each, Problem(whole, options, *executor), tuning.candidates);
    FoldRunner runner(folds, *executor, options, tune_options.keep_fold_models,
                      std::span(tuning.candidates).subspan(first), report);
    if (!runner.run(whole)) {
      tuning.candidates.resize(first);
      tuning.fit.status = Status::interrupted;
      tuning.fit.message = "stopped before every candidate was tried";
      break;
    }
    unscored = runner.unscored_rows();
  }
  std::ranges::for_each(tuning.candidates, average_folds);
  if (tuning.fit.status == Status::interrupted) return tuning;

  tuning.best = choose(tuning.candidates, tune_options.rule);
  if (!tuning.best) {
    explain_failure(tuning);
    return tuning;
  }
  const Candidate& winner = tuning.candidates[*tuning.best];
  move_to(winner.degree);
  tuning.fit = fit_on(*executor, whole, options_for(options, winner));
  if (unscored > 0)
    tuning.fit.warnings.push_back(fmt::format(
        "held-out rows with a level that their fold had not seen were not scored ({} of them)",
        unscored));
  tuning.fit.seconds = clock.seconds();
  return tuning;
}

Tuning tune(const Table& table, const TableTerms& terms, const FitOptions& options,
            const TuneOptions& tune_options) {
  validate(options, tune_options);
  if (std::ranges::count(tune_options.degrees, 0) > 0)
    throw InputError("tune takes degrees of 1 or more");
  return tune_on(nullptr, *table_folds(table, terms, options, tune_options), terms.degree, options,
                 tune_options);
}

Tuning tune(const MatrixView& predictors, std::span<const double> target, const MatrixTerms& terms,
            const FitOptions& options, const TuneOptions& tune_options) {
  validate(options, tune_options);
  return tune_on(nullptr, *matrix_folds(predictors, target, terms, options, tune_options),
                 terms.degree, options, tune_options);
}

}  // namespace talweg
