#include "core/batch/tune.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/base/option.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/batch/grid.hpp"
#include "core/batch/held_out.hpp"
#include "core/batch/leave_one_out.hpp"
#include "core/batch/tune_targets.hpp"
#include "core/batch/winner.hpp"
#include "core/formula/recipe.hpp"
#include "core/formula/recoding.hpp"
#include "core/objective/limits.hpp"
#include "core/solve/fit.hpp"

namespace talweg {
namespace {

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
        tuning_{.fit = {options}, .folds = folds.count(), .leave_one_out = lists.leave_one_out},
        total_(static_cast<Index>(grid.for_each_degree() * grid.degrees.size()) * folds.count()) {}

  Tuning run() {
    for (const int degree : grid_.degrees) {
      const auto attempt = [&](const Problem& whole) {
        return try_candidates(degree, whole, nullptr);
      };
      const std::optional<Design> corner = nested_design(degree);
      if (corner ? try_candidates(degree, {*corner, options_, data_}, top_sums())
                 : at_degree(degree, attempt))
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
    for (Candidate& candidate : tuning_.candidates) {
      if (!lists_.keep_fold_models) candidate.fold_models.clear();
    }
    return std::move(tuning_);
  }

 private:
  /// The highest degree's first terms, where those are this degree's. Its Gram matrices are then
  /// corners of that one's.
  std::optional<Design> nested_design(int degree) const {
    if (folds_.have_own_designs() ||
        (top_.recipe && std::ranges::any_of(top_.recipe->variables, &Variable::category)))
      return degree == grid_.degrees.back() && !folds_.have_own_designs() ? std::optional(top_)
                                                                          : std::nullopt;
    std::vector<int> degrees;
    degrees.reserve(top_.terms.terms.size());
    for (const Term& term : top_.terms.terms)
      degrees.push_back(term.column == kNone   ? 0
                        : term.parent == kNone ? 1
                                               : degrees[term.parent] + 1);
    Design design = top_;
    if (degree == grid_.degrees.back()) return design;
    if (!std::ranges::is_sorted(degrees)) return std::nullopt;
    design.terms.terms.resize(std::ranges::upper_bound(degrees, degree) - degrees.begin());
    design.term_names.resize(design.terms.size());
    return design;
  }

  /// Calls work(problem), for all the rows with that degree's terms.
  template <class Work>
  std::invoke_result_t<Work, const Problem&> at_degree(int degree, Work work) {
    folds_.set_degree(degree);
    if (degree == grid_.degrees.back()) return work({top_, options_, data_});
    const Design design = folds_.whole();
    if (design.column_names == top_.column_names &&
        design.rows.columns.sparse() == top_.rows.columns.sparse())
      return work({design, options_, data_});
    Dataset own(data_.executor(), design, loss_of(design, options_));
    return own.verified([&] { return work({design, options_, own}); });
  }

  /// Null unless they serve.
  const FoldSums* top_sums() {
    const Problem top(top_, options_, data_);
    if (!top_sums_ && !lists_.leave_one_out && !top.wide() &&
        grid_.for_each_degree() * grid_.degrees.size() > 1 && scores_from_sums(top, folds_) &&
        sums_folds_together(top, folds_))
      top_sums_.emplace(top, folds_.count());
    return top_sums_ ? &*top_sums_ : nullptr;
  }

  bool report(Index fits) {
    done_ += fits;
    return !options_.on_progress ||
           options_.on_progress({std::min(done_, total_), total_, clock_.seconds(), false});
  }

  /// Returns false if it was stopped.
  bool try_candidates(int degree, const Problem& whole, const FoldSums* sums) {
    constexpr int kMaxExtensions = 6;
    const std::function<bool(Index)> reporter = [this](Index fits) { return report(fits); };
    // The winner's models give its held-out metrics, unless its errors already do.
    const bool keeps_models =
        lists_.keep_fold_models || (!whole.family.quadratic && whole.size() * total_ <= 1'000'000);
    FoldRunner runner(folds_, whole.design, whole.data, options_, keeps_models, reporter, sums);
    const auto score = [&](std::span<Candidate> candidates) -> std::optional<Index> {
      if (lists_.leave_one_out) return leave_each_out(folds_, whole, candidates, reporter);
      if (!runner.run(candidates)) return std::nullopt;
      std::ranges::for_each(candidates, average_folds);
      return runner.unscored_rows();
    };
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
      if (path && extension == 0 && determined_in_folds(whole, folds_, lists_))
        grid_.add(degree, std::array{0.0}, grid_.ps.back(), grid_.l1_ratios.back(), next);
      total_ +=
          folds_.count() *
          (std::ssize(next) - (extension == 0 ? static_cast<Index>(grid_.for_each_degree()) : 0));
      const std::optional<Index> unscored = score(next);
      if (!unscored) return false;
      unscored_ = *unscored;
      for (Candidate& candidate : next) {
        // The default path has no penalty only where that has an answer.
        if (!path || candidate.lambda > 0 || candidate.error) tried.push_back(std::move(candidate));
      }
    }
    std::ranges::stable_sort(tried, {}, [](const Candidate& candidate) {
      return std::tuple(candidate.p, candidate.l1_ratio, -candidate.lambda);
    });
    std::ranges::move(tried, std::back_inserter(tuning_.candidates));
    return true;
  }

  Fit refit(const Candidate& winner, const Problem& whole) {
    tuning_.held_out = held_out_metrics(folds_, whole, winner, [this](Index) { return report(0); });
    whole.data.verifier().end_fit(true);
    const FitOptions options = options_for(options_, winner);
    const std::optional<Design> recoded = recoded_design(whole.design, options);
    Fit fit = fit_and_resample(whole.data, recoded ? *recoded : whole.design, options);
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
  std::optional<FoldSums> top_sums_;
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
  if (tune_options.leave_one_out &&
      (tune_options.holdout || !tune_options.splits.empty() || tune_options.keep_fold_models))
    throw InputError("leaving one out takes no holdout or splits, and keeps no fold models");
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
  if (whole.grouping) throw InputError(fmt::format("{} is for fit, not for tune", Option::by));
  require_known_terms(whole, options);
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
    Dataset data(*executor, whole, loss_of(whole, options));
    return data.verified([&] {
      if (!whole.target_names.empty())
        return tune_targets(folds, {whole, options, data}, degree, tune_options);
      return Tuner(folds, grid, whole, data, options, tune_options).run();
    });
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

Tuning tune(const MatrixView& predictors, const MatrixView& targets, const MatrixTerms& terms,
            const FitOptions& options, const TuneOptions& tune_options) {
  validate(options, tune_options);
  return tune_on(nullptr, *matrix_folds(predictors, targets, terms, options, tune_options),
                 terms.degree, options, tune_options);
}

}  // namespace talweg
