#include "core/batch/fold_runner.hpp"

#include <atomic>
#include <tuple>
#include <utility>

#include "core/base/if_finite.hpp"
#include "core/base/threads.hpp"
#include "core/batch/gram_path.hpp"
#include "core/batch/kernel_path.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/fast_forward.hpp"
#include "core/solve/plain/plain.hpp"
#include "core/solve/plain/plain_runs.hpp"

namespace talweg {
namespace {

Penalty penalty_of(const Candidate& candidate) {
  return {candidate.lambda, candidate.p, candidate.l1_ratio};
}

bool is_ridge(const Candidate& candidate) { return penalty_of(candidate).quadratic(); }

bool same_path(const Candidate& a, const Candidate& b) {
  return a.p == b.p && a.l1_ratio == b.l1_ratio;
}

}  // namespace

FoldRunner::FoldRunner(const Folds& folds, Executor& executor, const FitOptions& options,
                       bool keep_models, std::span<Candidate> candidates,
                       std::function<bool(Index)> report)
    : folds_(folds),
      executor_(executor),
      options_(options),
      keep_models_(keep_models),
      candidates_(candidates),
      report_(std::move(report)),
      unscored_rows_(folds.count()) {
  options_.standard_errors = options_.history = false;
  options_.on_progress = [this](const Progress&) { return report_(0); };
  for (Candidate& candidate : candidates_) {
    candidate.fold_errors.assign(folds.count(), NAN);
    if (keep_models) candidate.fold_models.resize(folds.count());
  }
}

bool FoldRunner::pending(const Candidate& candidate, int fold) const {
  return usable(candidate.status) && std::isnan(candidate.fold_errors[fold]);
}

bool FoldRunner::any_pending(int fold) const {
  return std::ranges::any_of(candidates_,
                             [&](const Candidate& candidate) { return pending(candidate, fold); });
}

/// A holdout's standard error needs each row's error, which a Gram matrix does not give.
bool FoldRunner::needs_only_products() const {
  return options_.loss == Loss::squared && options_.method == Method::automatic &&
         !options_.steps && folds_.count() > 1 && candidates_.size() > 1;
}

bool FoldRunner::uses_grams(const Design& whole) const {
  const Index size = whole.terms.size();
  return needs_only_products() && (size < 400 || (size <= 4000 && size <= 2 * whole.row_count()));
}

bool FoldRunner::run(const Design& whole) {
  constexpr double kMostGramBytes = 5e8;
  const bool kernels = needs_only_products() && !keep_models_ && is_wide(whole) &&
                       std::ranges::count_if(candidates_, is_ridge) >= 10;
  bool grams = uses_grams(whole) && !(kernels && std::ranges::all_of(candidates_, is_ridge));
  const auto size = static_cast<double>(whole.terms.size());
  if (grams && whole.terms.linear() && folds_.count() <= 50 &&
      16 * size * size * folds_.count() <= kMostGramBytes && folds_.partitions(whole)) {
    if (!run_grams(gram_folds(Problem(whole, options_, executor_), folds_), 0)) return false;
    grams = false;
  }
  if (kernels && !options_.standardize && folds_.partitions(whole) && !run_shared_kernel(whole))
    return false;
  if (kernels && !run_kernels(whole)) return false;
  for (int fold = 0; fold < folds_.count(); ++fold) {
    if (!any_pending(fold)) continue;
    const Design training = folds_.training(fold);
    const Design held_out = folds_.held_out(fold, training);
    unscored_rows_[fold] = held_out.rows_dropped;
    if (held_out.row_count() == 0) continue;
    Problem problem(training, options_, executor_);
    if (grams && !run_grams(std::vector{gram_fold(problem, held_out)}, fold)) return false;
    if (!(options_.method == Method::plain ? run_plain(fold, problem, held_out)
                                           : run_optima(fold, problem, held_out)))
      return false;
  }
  return true;
}

bool FoldRunner::run_grams(std::span<const GramFold> grams, int first_fold) {
  std::vector<std::span<Candidate>> paths;
  for (auto first = candidates_.begin(); first != candidates_.end();) {
    const auto last = std::find_if_not(
        first, candidates_.end(), [&](const Candidate& other) { return same_path(*first, other); });
    paths.emplace_back(std::exchange(first, last), last);
  }
  const auto tasks = static_cast<Index>(grams.size() * paths.size());
  std::atomic<Index> solved = 0;
  std::atomic<bool> stopped = false;
  const CallingThread caller;
  for_each_index(tasks, executor_.host().threads(), [&](Index task) {
    const Index part = task % std::ssize(grams);
    GramPath path(grams[part], options_);
    for (Candidate& candidate : paths[task / std::ssize(grams)]) {
      const std::optional<double> error =
          stopped || !std::isnan(candidate.fold_errors[first_fold + part])
              ? std::nullopt
              : path.solve(penalty_of(candidate));
      if (!error) continue;
      candidate.fold_errors[first_fold + part] = *error;
      if (keep_models_) candidate.fold_models[first_fold + part] = path.model();
      ++solved;
      if (caller.here() && !report_(solved.exchange(0))) stopped = true;
    }
  });
  return !stopped && report_(solved);
}

Index FoldRunner::solve_ridges(int fold, KernelPath path) {
  Index solved = 0;
  for (Candidate& candidate : candidates_) {
    if (!pending(candidate, fold) || !is_ridge(candidate)) continue;
    candidate.fold_errors[fold] = path.error(candidate.lambda).value_or(NAN);
    solved += pending(candidate, fold) ? 0 : 1;
  }
  return solved;
}

bool FoldRunner::run_shared_kernel(const Design& whole) {
  RowKernel kernel;
  folds_.for_each_block(whole, [&](const RowBlock&, std::span<const int> folds) {
    kernel = row_kernel(Problem(whole, options_, executor_), folds);
  });
  const int group = executor_.host().threads();
  for (int first = 0; first < folds_.count(); first += group) {
    std::atomic<Index> solved = 0;
    for_each_index(std::min(group, folds_.count() - first), group, [&](Index k) {
      const int fold = first + static_cast<int>(k);
      solved += solve_ridges(fold, {kernel, fold, whole.terms.intercept(), options_.reduction});
    });
    if (!report_(solved)) return false;
  }
  return true;
}

/// Most of a small fold's work is serial, so threads take whole folds.
bool FoldRunner::run_kernels(const Design& whole) {
  constexpr Index kSmallEntries = 4'000'000;
  const bool small = executor_.on_host() && whole.row_count() * whole.terms.size() <= kSmallEntries;
  const int group = small ? executor_.host().threads() : 1;
  for (int fold = 0; fold < folds_.count();) {
    std::vector<std::tuple<int, Design, Design>> designs;
    for (; fold < folds_.count() && std::ssize(designs) < group; ++fold) {
      const auto open = [&](const Candidate& candidate) {
        return is_ridge(candidate) && pending(candidate, fold);
      };
      if (std::ranges::none_of(candidates_, open)) continue;
      const Design training = folds_.training(fold);
      const Design held_out = folds_.held_out(fold, training);
      unscored_rows_[fold] = held_out.rows_dropped;
      if (!training.stream && !held_out.stream && held_out.row_count() > 0)
        designs.emplace_back(fold, training, held_out);
    }
    std::atomic<Index> solved = 0;
    for_each_index(std::ssize(designs), group, [&](Index k) {
      const auto& [own, training, held_out] = designs[k];
      solved += solve_ridges(own, {row_kernel(Problem(training, options_, executor_), held_out), 0,
                                   training.terms.intercept(), options_.reduction});
    });
    if (!report_(solved)) return false;
  }
  return true;
}

bool FoldRunner::run_optima(int fold, Problem& problem, const Design& held_out) {
  Optimum optimum;
  const Candidate* previous = nullptr;
  for (Candidate& candidate : candidates_) {
    if (!pending(candidate, fold)) continue;
    problem.penalty = penalty_of(candidate);
    if (previous != nullptr && !same_path(*previous, candidate)) optimum = {};
    previous = &candidate;
    // Ridge has an exact way of its own, which is the better one wherever a Gram matrix failed.
    problem.on_path = candidates_.size() > 1 && (options_.loss != Loss::squared || problem.wide());
    optimum = find_optimum(problem, options_.steps, std::move(optimum));
    if (optimum.status == Status::not_converged && problem.on_path && problem.penalty.quadratic()) {
      problem.on_path = false;
      optimum = find_optimum(problem, options_.steps);
    }
    if (optimum.status == Status::interrupted || !report_(1)) return false;
    candidate.status = optimum.status;
    if (usable(optimum.status)) score(candidate, fold, model_of(optimum), held_out);
  }
  return true;
}

bool FoldRunner::run_plain(int fold, Problem& problem, const Design& held_out) {
  problem.penalty = penalty_of(candidates_.front());
  PlainRuns plain(problem);
  std::vector<Candidate*> stepping;
  std::vector<Run> runs;
  for (Candidate& candidate : candidates_) {
    if (!pending(candidate, fold)) continue;
    PlainRun prepared = plain.prepare(penalty_of(candidate), candidate.step);
    candidate.status = prepared.unstable() ? Status::diverged : Status::completed;
    if (prepared.unstable()) continue;
    stepping.push_back(&candidate);
    runs.push_back(std::move(prepared.run));
  }
  const Index total = plain_steps(options_);
  if (options_.plain.fast_forward) {
    for (Run& run : runs) fast_forward(problem, run, total, plain.least_loss(), {});
  } else {
    Index reported = 0;
    const auto proceed = [&](Index steps) {
      const auto share = static_cast<Index>(static_cast<double>(steps) /
                                            static_cast<double>(std::max<Index>(total, 1)) *
                                            static_cast<double>(runs.size()));
      return report_(share - std::exchange(reported, share));
    };
    if (!plain.advance(runs, total, proceed)) return false;
    proceed(std::max<Index>(total, 1));
  }
  for (std::size_t k = 0; k < runs.size(); ++k) {
    if (plain.diverged(runs[k])) {
      stepping[k]->status = Status::diverged;
    } else {
      score(*stepping[k], fold,
            {.basis = problem.design.terms,
             .weights = std::move(runs[k].weights),
             .loss = options_.loss},
            held_out);
    }
  }
  return report_(0);
}

void FoldRunner::score(Candidate& candidate, int fold, Model model, const Design& held_out) const {
  const int threads = executor_.host().threads();
  Scorer scorer(options_.loss, threads, false);
  held_out.for_each_block(
      [&](const RowBlock& block) { scorer.add(block, margins_of(model, block, threads)); });
  const Moments errors = scorer.errors(held_out.ranks());
  if (errors.weight == 0) return;
  // An error too large for float64 is still the worst.
  candidate.fold_errors[fold] = std::isnan(errors.average()) ? HUGE_VAL : errors.average();
  if (folds_.count() == 1)
    candidate.error_se =
        if_finite(errors.deviation() / std::sqrt(static_cast<double>(held_out.row_count() - 1)));
  if (!keep_models_) return;
  model.column_names = held_out.column_names;
  model.recipe = held_out.recipe;
  candidate.fold_models[fold] = std::move(model);
}

}  // namespace talweg
