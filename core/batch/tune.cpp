#include "core/batch/tune.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/base/option.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/batch/held_out.hpp"
#include "core/batch/lambda_path.hpp"
#include "core/batch/winner.hpp"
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

  void add(int degree, std::span<const double> path, double p, double l1_ratio,
           std::vector<Candidate>& candidates) const {
    for (const double lambda : path) {
      for (const std::optional<double>& step : steps)
        candidates.push_back({degree, lambda, p, l1_ratio, step});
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

/// Of the default path: its last λ is its best, and a smaller one might still matter.
bool ends_too_soon(std::span<const Candidate> tried, double p, double l1_ratio) {
  constexpr double kDecade = 10;
  std::vector<Candidate> path;
  std::optional<Candidate> none;
  for (const Candidate& candidate : tried) {
    if (!candidate.error) continue;
    const Candidate outline{
        .lambda = candidate.lambda, .error = candidate.error, .error_se = candidate.error_se};
    if (candidate.lambda == 0 && (!none || candidate.error < none->error)) none = outline;
    if (candidate.lambda > 0 && candidate.p == p && candidate.l1_ratio == l1_ratio)
      path.push_back(outline);
  }
  if (path.empty()) return false;
  const Candidate best = std::ranges::min(path, {}, &Candidate::error);
  if (best.lambda > std::ranges::min(path, {}, &Candidate::lambda).lambda) return false;
  if (none) return clearly_beats(best, *none) || clearly_beats(*none, best);
  return std::ranges::none_of(path, [&](const Candidate& earlier) {
    return earlier.lambda >= kDecade * best.lambda && !clearly_beats(best, earlier);
  });
}

/// Tries every degree, and refits the winner. The rows go to the backend once, for all of them.
class Tuner {
 public:
  /// `top` has the grid's highest degree, and `data` has its rows.
  Tuner(Folds& folds, const Grid& grid, const Design& top, Dataset& data, const FitOptions& options,
        const TuneOptions& lists)
      : folds_(folds),
        grid_(grid),
        top_(top),
        data_(data),
        options_(options),
        lists_(lists),
        tuning_{.fit = {options}, .folds = folds.count()},
        total_(static_cast<Index>(grid.for_each_degree() * grid.degrees.size()) * folds.count()) {}

  Tuning run() {
    for (const int degree : grid_.degrees) {
      if (at_degree(degree, [&](const Problem& whole) { return try_candidates(degree, whole); }))
        continue;
      tuning_.fit.status = Status::interrupted;
      tuning_.fit.message = "stopped before every candidate was tried";
      return std::move(tuning_);
    }
    tuning_.best = choose_winner(tuning_.candidates, lists_.rule, grid_.lambdas.empty());
    if (tuning_.best) {
      const Candidate& winner = tuning_.candidates[*tuning_.best];
      tuning_.fit =
          at_degree(winner.degree, [&](const Problem& whole) { return refit(winner, whole); });
    } else {
      explain_failure(tuning_);
    }
    return std::move(tuning_);
  }

 private:
  /// Calls work(problem), for all the rows with that degree's terms.
  template <class Work>
  std::invoke_result_t<Work, const Problem&> at_degree(int degree, Work work) {
    folds_.set_degree(degree);
    if (degree == grid_.degrees.back()) return work({top_, options_, data_});
    const Design design = folds_.whole();
    if (design.column_names == top_.column_names &&
        design.rows.columns.sparse() == top_.rows.columns.sparse())
      return work({design, options_, data_});
    Dataset own(data_.executor(), design, options_.loss);
    return own.verified([&] { return work({design, options_, own}); });
  }

  bool report(Index fits) {
    done_ += fits;
    return !options_.on_progress ||
           options_.on_progress({std::min(done_, total_), total_, clock_.seconds(), false});
  }

  /// Returns false if it was stopped.
  bool try_candidates(int degree, const Problem& whole) {
    constexpr int kMaxExtensions = 6;
    FoldRunner runner(folds_, whole.design, whole.data, options_, lists_.keep_fold_models,
                      [this](Index fits) { return report(fits); });
    std::optional<LambdaPath> path;
    if (grid_.lambdas.empty()) path.emplace(whole);
    std::vector<Candidate> tried;
    for (int extension = 0; extension <= (path ? kMaxExtensions : 0); ++extension) {
      std::vector<Candidate> next;
      for (const double p : grid_.ps) {
        for (const double l1_ratio : grid_.l1_ratios) {
          if (extension > 0 && !ends_too_soon(tried, p, l1_ratio)) continue;
          grid_.add(degree, path ? path->values(p, l1_ratio, extension) : grid_.lambdas, p,
                    l1_ratio, next);
        }
      }
      if (next.empty()) break;
      if (path && extension == 0 && determined_in_folds(whole))
        grid_.add(degree, std::array{0.0}, grid_.ps.back(), grid_.l1_ratios.back(), next);
      total_ +=
          folds_.count() *
          (std::ssize(next) - (extension == 0 ? static_cast<Index>(grid_.for_each_degree()) : 0));
      if (!runner.run(next)) return false;
      for (Candidate& candidate : next) {
        average_folds(candidate);
        // The default path has no penalty only where that has an answer.
        if (!path || candidate.lambda > 0 || candidate.error) tried.push_back(std::move(candidate));
      }
    }
    std::ranges::stable_sort(tried, {}, [](const Candidate& candidate) {
      return std::tuple(candidate.p, candidate.l1_ratio, -candidate.lambda);
    });
    std::ranges::move(tried, std::back_inserter(tuning_.candidates));
    unscored_ = runner.unscored_rows();
    return true;
  }

  /// Each fold trains on about as many rows as there are terms, or more.
  bool determined_in_folds(const Problem& whole) const {
    const double held_out = lists_.holdout.value_or(1.0 / std::max(folds_.count(), 2));
    return static_cast<double>(whole.size()) <
           (1 - held_out) * static_cast<double>(whole.used_rows);
  }

  Fit refit(const Candidate& winner, const Problem& whole) {
    tuning_.held_out = held_out_metrics(folds_, whole, winner, [this](Index) { return report(0); });
    whole.data.verifier().end_fit(true);
    Fit fit = fit_dataset(whole.data, whole.design, options_for(options_, winner));
    std::ranges::move(winner_warnings(tuning_, lists_), std::back_inserter(fit.warnings));
    if (unscored_ > 0) {
      fit.warnings.push_back(fmt::format(
          "held-out rows with a level that their fold had not seen were not scored ({} of them)",
          unscored_));
    }
    return fit;
  }

  Folds& folds_;
  const Grid& grid_;
  const Design& top_;
  Dataset& data_;
  const FitOptions& options_;
  const TuneOptions& lists_;
  Tuning tuning_;
  Stopwatch clock_;
  Index total_;
  Index done_ = 0;
  Index unscored_ = 0;
};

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
  if (!options.plain.checkpoint.empty())
    throw InputError(fmt::format("{} is for fit, not for tune", Option::checkpoint));
  if (tune_options.folds < 2)
    throw InputError(
        fmt::format("{} is {}, but it must be 2 or more", Option::folds, tune_options.folds));
  if (const auto share = tune_options.holdout; share && !(*share > 0 && *share < 1)) {
    throw InputError(
        fmt::format("{} is {}, but it must be between 0 and 1", Option::holdout, *share));
  }
}

Tuning tune_on(Executor* executor, Folds& folds, int degree, const FitOptions& options,
               const TuneOptions& tune_options) {
  const Stopwatch clock;
  const Grid grid(degree, options, tune_options);
  // The highest degree goes first, so that too many terms are refused at once.
  folds.set_degree(grid.degrees.back());
  const Design whole = folds.whole();
  std::optional<Executor> own;
  if (executor == nullptr) {
    Workload work = workload_of(whole, options);
    const auto designs = static_cast<double>(folds.count() * grid.degrees.size());
    work.runs = static_cast<double>(grid.for_each_degree());
    work.grams *= designs * (family_of(options.loss).quadratic ? 1 : work.runs / 3);
    work.row_steps *= designs;
    work.gram_steps *= designs;
    executor = &own.emplace(choose_backend(options, work));
  }

  Tuning tuning = executor->run_command([&] {
    Dataset data(*executor, whole, options.loss);
    return data.verified(
        [&] { return Tuner(folds, grid, whole, data, options, tune_options).run(); });
  });
  executor->describe(tuning.fit);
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
