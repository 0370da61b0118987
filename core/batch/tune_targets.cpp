#include "core/batch/tune_targets.hpp"

#include "core/base/option.hpp"
#include "core/batch/fold_runner.hpp"
#include "core/batch/grid.hpp"
#include "core/batch/member_designs.hpp"
#include "core/batch/separate_fits.hpp"
#include "core/batch/target_errors.hpp"
#include "core/batch/targets.hpp"
#include "core/batch/tune.hpp"
#include "core/batch/winner.hpp"
#include "core/dataset/device_rows.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {
namespace {

/// The same folds, with one of the targets.
class TargetFolds final : public Folds {
 public:
  TargetFolds(const Folds& all, const Design& whole, Index target)
      : all_(all), whole_(whole), target_(target) {}

  int count() const override { return all_.count(); }
  void set_degree(int) override {}
  Design whole() const override { return target_design(whole_, target_); }
  bool partition() const override { return all_.partition(); }
  Selection side(int fold, bool held_out) const override { return all_.side(fold, held_out); }
  bool have_own_designs() const override { return all_.have_own_designs(); }
  bool learn_only_levels() const override { return all_.learn_only_levels(); }
  Designs own_designs(int fold) const override {
    const Designs both = all_.own_designs(fold);
    return {target_design(both.training, target_), target_design(both.held_out, target_)};
  }

 private:
  const Folds& all_;
  const Design& whole_;
  Index target_;
};

class TargetTuner {
 public:
  TargetTuner(const Folds& folds, const Problem& whole, int degree, const TuneOptions& lists)
      : folds_(folds),
        whole_(whole),
        lists_(lists),
        grid_(degree, whole.options, lists),
        targets_(std::ssize(whole.design.target_names)),
        progress_(whole.options, targets_),
        winners_(targets_) {
    if (grid_.degrees.size() > 1 || grid_.steps.size() > 1)
      throw InputError(fmt::format("with several targets, tune takes one {} and one {}",
                                   Option::degree, Option::step));
  }

  Tuning run() && {
    const bool ridge = grid_.ps == std::vector{2.0} && grid_.l1_ratios == std::vector{0.0} &&
                       whole_.penalty.uniform();
    if (!lists_.per_target && grid_.lambdas.empty())
      lists_.lambdas = grid_.lambdas = shared_path(ridge);
    if (ridge) score_together();
    score_separately();
    Tuning tuning{
        .fit = {whole_.options}, .folds = folds_.count(), .leave_one_out = lists_.leave_one_out};
    if (progress_.stopped()) {
      tuning.fit.status = Status::interrupted;
      tuning.fit.message = "stopped before every candidate was tried";
      return tuning;
    }
    if (!lists_.per_target) {
      tuning.candidates = std::move(mean_);
      tuning.best = choose_winner(tuning.candidates, lists_.rule, default_path_);
      if (!tuning.best) return explain_failure(tuning), tuning;
      winners_.assign(targets_, tuning.candidates[*tuning.best]);
    }
    refit(tuning);
    return tuning;
  }

 private:
  /// Ridge's path is the same for any target. Another's starts where the steepest target's does.
  Vector shared_path(bool ridge) const {
    Vector path;
    for (Index target = 0; target < (ridge ? 1 : targets_); ++target) {
      std::optional<Design> design;
      std::optional<Dataset> own;
      if (target > 0)
        own.emplace(whole_.data.executor(),
                    design.emplace(target_design(on_host(whole_.design), target)), whole_.loss);
      const auto values = [&] {
        return LambdaPath(own ? Problem(*design, whole_.options, *own) : whole_)
            .values(grid_.ps.front(), grid_.l1_ratios.back(), 0);
      };
      path = std::max(path, own ? own->verified(values) : values());
    }
    if (determined_in_folds(whole_, folds_, lists_)) path.push_back(0);
    return path;
  }

  void score_together() {
    const Vector lambdas = grid_.lambdas.empty() ? shared_path(true) : grid_.lambdas;
    std::vector<Candidate> candidates;
    grid_.add(grid_.degrees[0], lambdas, 2, 0, candidates);
    const Index fits = folds_.count() * std::ssize(lambdas);
    const TargetErrors errors(whole_, folds_, lists_.leave_one_out, lambdas,
                              [&](Index finished) { return progress_.report(finished / fits); });
    for (Index target = 0; target < targets_; ++target) {
      if (!errors.score(target, candidates)) continue;
      // A default path that ends in its winner has to go on.
      const Candidate& least = *std::ranges::min_element(candidates, {}, &Candidate::error);
      if (!grid_.lambdas.empty() || lambdas.back() == 0 || least.lambda > lambdas.back())
        take(target, candidates);
    }
  }

  void score_separately() {
    // A table's own designs come from one thread at a time.
    SeparateFits rest{{}, whole_.size(), [&](Index) {
                        return folds_.have_own_designs() ? std::nullopt
                                                         : rows_in_memory(whole_.design);
                      }};
    for (Index target = 0; target < targets_; ++target) {
      if (!winners_[target]) rest.members.push_back(target);
    }
    rest.repeats = folds_.count() * static_cast<double>(grid_.for_each_degree()) /
                   (whole_.family.quadratic ? 50 : 3);
    std::vector<std::vector<Candidate>> tried(targets_);
    const Design readable = rest.members.empty() ? whole_.design : on_host(whole_.design);
    rest.fit = [&](Index target, Executor& executor, FitOptions options) {
      options.bootstrap = 0;
      options.standard_errors = false;
      TargetFolds own(folds_, readable, target);
      tried[target] = tune_on(&executor, own, grid_.degrees[0], options, lists_).candidates;
      if (lists_.per_target) take(target, std::exchange(tried[target], {}));
    };
    run_separately(rest, whole_.data.executor(), progress_);
    for (Index target = 0; target < targets_ && !progress_.stopped(); ++target) {
      if (!tried[target].empty()) take(target, tried[target]);
    }
  }

  void take(Index target, const std::vector<Candidate>& candidates) {
    if (candidates.empty()) return;
    const auto winner = choose_winner(candidates, lists_.rule, default_path_).value_or(0);
    winners_[target].emplace(candidates[winner]).fold_errors.clear();
    if (lists_.per_target) return;
    const bool first = mean_.empty();
    if (first) mean_ = candidates;
    const double share = 1 / static_cast<double>(targets_);
    for (auto&& [mean, own] : std::views::zip(mean_, candidates)) {
      const auto add = [&](double total, double part) {
        return (first ? 0 : total) + share * part;
      };
      if (!usable(own.status)) mean.status = own.status;
      mean.error =
          mean.error && own.error ? std::optional(add(*mean.error, *own.error)) : std::nullopt;
      mean.error_se = add(mean.error_se.value_or(0), own.error_se.value_or(0));
      std::ranges::transform(mean.fold_errors, own.fold_errors, mean.fold_errors.begin(), add);
    }
  }

  void refit(Tuning& tuning) {
    FitSet chosen;
    std::vector<Penalty> penalties;
    penalties.reserve(winners_.size());
    for (const std::optional<Candidate>& winner : winners_)
      penalties.push_back(penalty_of(chosen.winners.emplace_back(winner.value_or(Candidate()))));
    const auto failed =
        std::ranges::find_if(chosen.winners, [](const Candidate& winner) { return !winner.error; });
    if (failed != chosen.winners.end()) {
      tuning.candidates = {*failed};
      explain_failure(tuning);
      tuning.fit.message =
          fmt::format("for {}, {}", whole_.design.target_names[failed - chosen.winners.begin()],
                      tuning.fit.message);
      return;
    }
    whole_.data.verifier().end_fit(true);
    FitOptions options =
        lists_.per_target ? whole_.options : options_for(whole_.options, chosen.winners[0]);
    options.plain.step = grid_.steps[0];
    tuning.fit = fit_targets(whole_.data, whole_.design, options, penalties);
    FitSet set = *tuning.fit.set;
    set.winners = std::move(chosen.winners);
    const auto at_edge = std::ranges::count_if(set.winners, [&](const Candidate& winner) {
      return !default_path_ && grid_.lambdas.size() > 1 && winner.lambda > 0 &&
             (winner.lambda == grid_.lambdas.front() || winner.lambda == grid_.lambdas.back());
    });
    tuning.fit.set = std::make_shared<FitSet>(std::move(set));
    if (at_edge == 0) return;
    tuning.fit.warnings.push_back(
        fmt::format("for {} of the {} targets, the winner has the largest or smallest {} that was "
                    "tried; one beyond may be better",
                    at_edge, targets_, Option::lambda));
  }

  const Folds& folds_;
  const Problem& whole_;
  TuneOptions lists_;
  Grid grid_;
  bool default_path_ = grid_.lambdas.empty();
  Index targets_;
  BatchProgress progress_;
  std::vector<std::optional<Candidate>> winners_;
  std::vector<Candidate> mean_;  ///< Over the targets, if they share a winner.
};

}  // namespace

Tuning tune_targets(Folds& folds, const Problem& whole, int degree, const TuneOptions& lists) {
  return TargetTuner(folds, whole, degree, lists).run();
}

}  // namespace talweg
