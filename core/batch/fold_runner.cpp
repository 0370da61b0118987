#include "core/batch/fold_runner.hpp"

#include <atomic>
#include <utility>

#include "core/base/if_finite.hpp"
#include "core/base/threads.hpp"
#include "core/batch/fold_batch.hpp"
#include "core/batch/kernel_path.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/fast_forward.hpp"
#include "core/solve/plain/plain_runs.hpp"

namespace talweg {
namespace {

bool is_ridge(const Candidate& candidate) { return penalty_of(candidate).quadratic(); }

bool same_path(const Candidate& a, const Candidate& b) {
  return a.p == b.p && a.l1_ratio == b.l1_ratio;
}

bool same_penalty(const Candidate& a, const Candidate& b) {
  return same_path(a, b) && a.lambda == b.lambda;
}

bool pending(const Candidate& candidate, int fold) {
  return usable(candidate.status) && std::isnan(candidate.fold_errors[fold]);
}

/// A holdout's standard error needs each row's error, which products do not give.
bool scores_from_products(const Problem& whole, const Folds& folds) {
  return whole.family.quadratic && whole.options.method == Method::automatic &&
         !whole.options.steps && folds.count() > 1 && whole.zero_is_feasible();
}

/// Lets threads count their finished fits, which only the calling one may report.
class SharedProgress {
 public:
  explicit SharedProgress(const std::function<bool(Index)>& report) : report_(report) {}

  void count() { ++finished_; }
  bool proceed() {
    if (caller_.here() && !report_(finished_.exchange(0))) stopped_ = true;
    return !stopped_;
  }

 private:
  const std::function<bool(Index)>& report_;
  CallingThread caller_;
  std::atomic<Index> finished_ = 0;
  std::atomic<bool> stopped_ = false;
};

}  // namespace

bool scores_from_sums(const Problem& whole, const Folds& folds) {
  return scores_from_products(whole, folds) && tunes_from_grams(whole);
}

bool sums_folds_together(const Problem& whole, const Folds& folds) {
  return !folds.have_own_designs() && folds.partition() && sums_folds_at_once(whole, folds.count());
}

bool determined_in_folds(const Problem& whole, const Folds& folds, const TuneOptions& lists) {
  const double held_out = lists.holdout.value_or(1.0 / std::max(folds.count(), 2));
  return static_cast<double>(whole.size()) < (1 - held_out) * static_cast<double>(whole.used_rows);
}

FoldRunner::FoldRunner(const Folds& folds, const Design& whole, Dataset& data,
                       const FitOptions& options, bool keep_models,
                       std::function<bool(Index)> report, const FoldSums* sums)
    : folds_(folds),
      options_(options),
      whole_(whole, options_, data),
      keep_models_(keep_models),
      report_(std::move(report)),
      sums_(sums),
      held_out_weights_(folds.count()),
      unscored_rows_(folds.count()) {
  options_.standard_errors = options_.history = false;
  options_.on_progress = [this](const Progress&) { return report_(0); };
}

bool FoldRunner::any_pending(int fold) const {
  return std::ranges::any_of(candidates_,
                             [&](const Candidate& candidate) { return pending(candidate, fold); });
}

bool FoldRunner::samples_next_fit() {
  return whole_.data.verifier().samples_next(std::ssize(candidates_) * folds_.count());
}

void FoldRunner::make_grams() {
  if (!grams_.empty()) return;
  std::optional<FoldSums> own;
  const FoldSums& sums = sums_ != nullptr ? *sums_ : own.emplace(whole_, folds_.count());
  for (int fold = 0; fold < folds_.count(); ++fold)
    grams_.push_back(std::make_unique<GramFold>(whole_, sums, fold));
}

bool FoldRunner::run(std::span<Candidate> candidates) {
  candidates_ = candidates;
  for (Candidate& candidate : candidates_) {
    candidate.fold_errors.resize(folds_.count(), NAN);
    if (keep_models_) candidate.fold_models.resize(folds_.count());
  }
  const bool many = candidates_.size() > 1 || sums_ != nullptr;
  const bool from_kernels =
      scores_from_products(whole_, folds_) && !folds_.have_own_designs() && !keep_models_ &&
      whole_.penalty.uniform() &&
      tunes_from_kernels(whole_, std::ranges::count_if(candidates_, is_ridge));
  bool from_grams = many && scores_from_sums(whole_, folds_) &&
                    !(from_kernels && std::ranges::all_of(candidates_, is_ridge));
  if (from_grams && sums_folds_together(whole_, folds_)) {
    make_grams();
    if (!run_grams(grams_, 0)) return false;
    // A polynomial may do better with nodes from the fold's own rows.
    from_grams = !whole_.design.terms.linear();
  }
  if (folds_step_together(whole_, folds_.count()) && sums_folds_together(whole_, folds_) &&
      !std::ranges::all_of(paths_of(candidates_), [&](auto path) { return run_together(path); }))
    return false;
  if (from_kernels && !run_kernels()) return false;
  for (int index = 0; index < folds_.count(); ++index) {
    if (!any_pending(index)) continue;
    Fold fold(folds_, index, whole_.design, whole_.data, whole_.loss);
    unscored_rows_[index] = fold.unscored_rows();
    if (!fold.verified([&] { return run_fold(index, fold, from_grams); })) return false;
  }
  return true;
}

bool FoldRunner::run_fold(int index, Fold& fold, bool from_grams) {
  if (fold.held_out->census().used_rows == 0) return true;
  held_out_weights_[index] = fold.held_out->census().total_weight();
  Problem problem(fold.design(), options_, *fold.training);
  if (from_grams) {
    const std::array grams{std::make_unique<GramFold>(problem, *fold.held_out)};
    fold.end_fit(true);
    if (!run_grams(grams, index)) return false;
  }
  if (options_.method != Method::plain) return run_optima(index, fold, problem);
  // Runs that step together share a loss, and a δ that is not given follows each penalty's optimum.
  const bool own_deltas =
      (problem.family.has_delta && !options_.huber_delta) || estimates_shape(options_);
  return std::ranges::all_of(
      own_deltas ? stretches(candidates_, same_penalty) : std::vector{candidates_},
      [&](std::span<Candidate> batch) { return run_plain(index, fold, problem, batch); });
}

bool FoldRunner::run_grams(std::span<const std::unique_ptr<GramFold>> grams, int first_fold) {
  const std::vector<std::span<Candidate>> paths = paths_of(candidates_);
  SharedProgress progress(report_);
  const Index count = std::ssize(grams);
  const Index tasks = count * std::ssize(paths);
  std::atomic<Index> next = 0;  // The long paths go first.
  for_each_index(tasks, whole_.size() * std::ssize(candidates_) < 100 ? 1 : whole_.threads(),
                 [&](Index) {
                   const Index task = next++;
                   const GramFold& gram = *grams[task % count];
                   const int fold = first_fold + static_cast<int>(task % count);
                   const auto is_pending = [&](const Candidate& candidate) {
                     return pending(candidate, fold);
                   };
                   const std::span<Candidate> path = paths[task / count];
                   const auto take = [&](Candidate& candidate, FoldAnswer answer) {
                     if (std::isnan(answer.error) || !is_pending(candidate)) return;
                     candidate.fold_errors[fold] = answer.error;
                     if (keep_models_)
                       candidate.fold_models[fold] = gram.model_at(std::move(answer.coefficients));
                     progress.count();
                   };
                   solve_path(gram, {std::ranges::find_if(path, is_pending), path.end()}, take,
                              [&] { return progress.proceed(); });
                 });
  return progress.proceed();
}

bool FoldRunner::run_together(std::span<Candidate> path) {
  if (path.size() < 3) return true;
  make_grams();
  if (!std::ranges::all_of(grams_, [](const auto& gram) { return gram->objective() != nullptr; }))
    return true;
  const std::vector<Penalty> penalties(std::from_range, path | std::views::transform(penalty_of));
  std::vector<std::vector<Vector>> answers =
      step_folds_together(whole_, grams_, penalties, report_);
  for (int fold = 0; fold < folds_.count() && report_(0); ++fold) {
    std::vector<Candidate*> solved;
    Vector coefficients;
    for (auto&& [candidate, answer] : std::views::zip(path, answers[fold])) {
      if (answer.empty()) continue;
      solved.push_back(&candidate);
      coefficients.append_range(answer);
      if (!keep_models_) continue;
      candidate.fold_models[fold] = grams_[fold]->model_at(std::move(answer));
      candidate.fold_models[fold].loss = options_.loss;
      candidate.fold_models[fold].shape = whole_.loss.shape;
    }
    if (solved.empty()) continue;
    const std::vector<BatchFit> fits(solved.size());
    const std::vector<BatchScore> scores =
        Dataset(whole_.data, folds_.side(fold, true))
            .score_batch({grams_[fold]->objective()->basis, whole_.loss, fits, coefficients}, {},
                         std::ssize(candidates_) * folds_.count());
    for (auto&& [candidate, found] : std::views::zip(solved, scores)) {
      const double mean = found.score.deviance / found.score.weight;
      candidate->fold_errors[fold] = std::isnan(mean) ? HUGE_VAL : mean;
    }
  }
  return report_(0);
}

/// The backend makes each fold's kernel. The rest of its work is serial, so threads take whole
/// folds.
bool FoldRunner::run_kernels() {
  FoldKernels kernels(whole_, folds_);
  const int group = whole_.threads();
  for (int first = 0; first < folds_.count(); first += group) {
    std::vector<KernelPath> paths;
    for (int fold = first; fold < std::min(first + group, folds_.count()); ++fold)
      paths.push_back(kernels.path(fold));
    SharedProgress progress(report_);
    for_each_index(std::ssize(paths), group, [&](Index k) {
      const int fold = first + static_cast<int>(k);
      std::vector<Candidate*> ridges;
      Vector lambdas;
      for (Candidate& candidate : candidates_) {
        if (!pending(candidate, fold) || !is_ridge(candidate)) continue;
        ridges.push_back(&candidate);
        lambdas.push_back(candidate.lambda);
      }
      const Vector errors = std::move(paths[k]).errors(lambdas, [&] { return progress.proceed(); });
      for (auto&& [candidate, error] : std::views::zip(ridges, errors)) {
        candidate->fold_errors[fold] = error;
        if (!std::isnan(error)) progress.count();
      }
    });
    if (!progress.proceed()) return false;
  }
  return true;
}

bool FoldRunner::run_optima(int index, Fold& fold, Problem& problem) {
  // Ridge has an exact way of its own, which is the better one wherever a Gram matrix failed.
  const bool on_path = candidates_.size() > 1 && (!problem.family.quadratic || problem.wide());
  for (const std::span<Candidate> path : stretches(candidates_, same_path)) {
    Optimum optimum;
    for (Candidate& candidate : path) {
      if (!pending(candidate, index)) continue;
      problem.penalty.set_strength(penalty_of(candidate));
      problem.on_path = on_path;
      optimum = find_optimum(problem, options_.steps, std::move(optimum));
      if (optimum.status == Status::not_converged && on_path && problem.penalty.quadratic()) {
        problem.on_path = false;
        optimum = find_optimum(problem, options_.steps);
      }
      if (optimum.status == Status::interrupted || !report_(1)) return false;
      candidate.status = optimum.status;
      if (usable(optimum.status)) score(candidate, index, fold, model_of(optimum));
      fold.end_fit(samples_next_fit() || !usable(optimum.status));
    }
  }
  return true;
}

bool FoldRunner::run_plain(int index, Fold& fold, Problem& problem, std::span<Candidate> batch) {
  problem.penalty.set_strength(penalty_of(batch.front()));
  PlainRuns plain(problem);
  std::vector<Candidate*> stepping;
  std::vector<Run> runs;
  for (Candidate& candidate : batch) {
    if (!pending(candidate, index)) continue;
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
  fold.end_fit(true);
  for (std::size_t k = 0; k < runs.size(); ++k) {
    if (plain.diverged(runs[k])) {
      stepping[k]->status = Status::diverged;
    } else {
      score(*stepping[k], index, fold,
            {.basis = problem.design.terms,
             .weights = std::move(runs[k].coefficients),
             .loss = options_.loss,
             .shape = plain.loss().shape});
    }
    fold.end_fit(samples_next_fit());
  }
  return report_(0);
}

void FoldRunner::score(Candidate& candidate, int index, Fold& fold, Model model) const {
  const Score score = fold.score(model);
  const double mean = score.deviance / score.weight;
  // An error too large for float64 is still the worst.
  candidate.fold_errors[index] = std::isnan(mean) ? HUGE_VAL : mean;
  if (folds_.count() == 1) {
    const double variance = std::max(score.squares / score.weight - mean * mean, 0.0);
    const double freedom = observations(whole_.design, fold.held_out->census()) - 1;
    candidate.error_se = if_finite(std::sqrt(variance / freedom));
  }
  if (!keep_models_) return;
  model.column_names = fold.design().column_names;
  model.recipe = fold.design().recipe;
  candidate.fold_models[index] = std::move(model);
}

}  // namespace talweg
