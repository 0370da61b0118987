#include "core/batch/fold_runner.hpp"

#include <atomic>
#include <utility>

#include "core/base/hashing.hpp"
#include "core/base/if_finite.hpp"
#include "core/base/threads.hpp"
#include "core/batch/kernel_path.hpp"
#include "core/solve/answer.hpp"
#include "core/solve/plain/fast_forward.hpp"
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

bool same_penalty(const Candidate& a, const Candidate& b) {
  return same_path(a, b) && a.lambda == b.lambda;
}

bool pending(const Candidate& candidate, int fold) {
  return usable(candidate.status) && std::isnan(candidate.fold_errors[fold]);
}

/// The stretches of neighbours that are alike.
template <class Alike>
std::vector<std::span<Candidate>> stretches(std::span<Candidate> candidates, Alike alike) {
  std::vector<std::span<Candidate>> all;
  for (auto first = candidates.begin(); first != candidates.end();) {
    const auto last = std::find_if_not(
        first, candidates.end(), [&](const Candidate& other) { return alike(*first, other); });
    all.emplace_back(std::exchange(first, last), last);
  }
  return all;
}

}  // namespace

FoldRunner::FoldRunner(const Folds& folds, const Design& whole, Dataset& data,
                       const FitOptions& options, bool keep_models,
                       std::function<bool(Index)> report)
    : folds_(folds),
      options_(options),
      whole_(whole, options_, data),
      keep_models_(keep_models),
      report_(std::move(report)),
      unscored_rows_(folds.count()) {
  options_.standard_errors = options_.history = false;
  options_.on_progress = [this](const Progress&) { return report_(0); };
}

bool FoldRunner::any_pending(int fold) const {
  return std::ranges::any_of(candidates_,
                             [&](const Candidate& candidate) { return pending(candidate, fold); });
}

bool FoldRunner::samples_next_fit() {
  constexpr std::uint64_t kSampledFits = 16;
  const std::uint64_t all = candidates_.size() * folds_.count();
  return fits_++ == 0 || mixed(fits_) % all < kSampledFits;
}

bool FoldRunner::run(std::span<Candidate> candidates) {
  candidates_ = candidates;
  for (Candidate& candidate : candidates_) {
    candidate.fold_errors.assign(folds_.count(), NAN);
    if (keep_models_) candidate.fold_models.resize(folds_.count());
  }
  // A holdout's standard error needs each row's error, which products do not give.
  const bool from_products = whole_.family.quadratic && options_.method == Method::automatic &&
                             !options_.steps && folds_.count() > 1 && candidates_.size() > 1;
  const bool shared = !folds_.have_own_designs();
  const bool from_kernels =
      from_products && shared && !keep_models_ &&
      tunes_from_kernels(whole_, std::ranges::count_if(candidates_, is_ridge));
  bool from_grams = from_products && tunes_from_grams(whole_) &&
                    !(from_kernels && std::ranges::all_of(candidates_, is_ridge));
  if (from_grams && shared && folds_.partition() && sums_folds_at_once(whole_, folds_.count())) {
    if (grams_.empty()) grams_ = gram_folds(whole_, folds_.count());
    if (!run_grams(grams_, 0)) return false;
    from_grams = false;
  }
  if (from_kernels && !run_kernels()) return false;
  for (int index = 0; index < folds_.count(); ++index) {
    if (!any_pending(index)) continue;
    Fold fold(folds_, index, whole_.design, whole_.data, options_.loss);
    unscored_rows_[index] = fold.unscored_rows();
    if (!fold.verified([&] { return run_fold(index, fold, from_grams); })) return false;
  }
  return true;
}

bool FoldRunner::run_fold(int index, Fold& fold, bool from_grams) {
  if (fold.held_out->census().used_rows == 0) return true;
  Problem problem(fold.design(), options_, *fold.training);
  if (from_grams) {
    const std::array grams{gram_fold(problem, *fold.held_out)};
    fold.end_fit(true);
    if (!run_grams(grams, index)) return false;
  }
  if (options_.method != Method::plain) return run_optima(index, fold, problem);
  // Runs that step together share a loss, and a δ that is not given follows each penalty's optimum.
  const bool own_deltas = problem.family.has_delta && !options_.huber_delta;
  return std::ranges::all_of(
      own_deltas ? stretches(candidates_, same_penalty) : std::vector{candidates_},
      [&](std::span<Candidate> batch) { return run_plain(index, fold, problem, batch); });
}

bool FoldRunner::run_grams(std::span<const std::unique_ptr<GramFold>> grams, int first_fold) {
  const std::vector<std::span<Candidate>> paths = stretches(candidates_, same_path);
  std::atomic<Index> solved = 0;
  std::atomic<bool> stopped = false;
  const CallingThread caller;
  for_each_index(std::ssize(grams) * std::ssize(paths), whole_.threads(), [&](Index task) {
    const Index part = task % std::ssize(grams);
    GramPath path(*grams[part]);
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

/// The backend makes each fold's kernel. The rest of its work is serial, so threads take whole
/// folds.
bool FoldRunner::run_kernels() {
  FoldKernels kernels(whole_, folds_);
  const int group = whole_.threads();
  for (int first = 0; first < folds_.count(); first += group) {
    std::vector<KernelPath> paths;
    for (int fold = first; fold < std::min(first + group, folds_.count()); ++fold)
      paths.push_back(kernels.path(fold));
    std::atomic<Index> solved = 0;
    for_each_index(std::ssize(paths), group, [&](Index k) {
      const int fold = first + static_cast<int>(k);
      for (Candidate& candidate : candidates_) {
        if (!pending(candidate, fold) || !is_ridge(candidate)) continue;
        candidate.fold_errors[fold] = paths[k].error(candidate.lambda).value_or(NAN);
        solved += pending(candidate, fold) ? 0 : 1;
      }
    });
    if (!report_(solved)) return false;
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
      problem.penalty = penalty_of(candidate);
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
  problem.penalty = penalty_of(batch.front());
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
             .loss = options_.loss});
    }
    fold.end_fit(samples_next_fit());
  }
  return report_(0);
}

void FoldRunner::score(Candidate& candidate, int index, Fold& fold, Model model) const {
  // A loss of the residual is scored by its square, which needs no δ.
  const Loss loss = whole_.family.of_residual ? Loss::squared : options_.loss;
  const Score score = fold.held_out->score({model.basis, to_extended(model.weights), {loss}});
  const double mean = score.deviance / score.weight;
  const double scale = model.basis.target_scale;
  // An error too large for float64 is still the worst.
  candidate.fold_errors[index] = std::isnan(mean) ? HUGE_VAL : mean / scale / scale;
  if (folds_.count() == 1) {
    const double variance = std::max(score.squares / score.weight - mean * mean, 0.0);
    const double freedom = observations(whole_.design, fold.held_out->census()) - 1;
    candidate.error_se = if_finite(std::sqrt(variance / freedom) / scale / scale);
  }
  if (!keep_models_) return;
  model.column_names = fold.design().column_names;
  model.recipe = fold.design().recipe;
  candidate.fold_models[index] = std::move(model);
}

}  // namespace talweg
