#include "core/batch/fold_batch.hpp"

#include <Eigen/Cholesky>
#include <deque>

#include "core/base/matrix.hpp"
#include "core/base/threads.hpp"
#include "core/solve/batch_descent.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// With Gram matrices UᵀU of all the rows and VᵀV of a fold's training rows, M = U⁻¹V takes one to
/// the other. Mᵀ H M then differs from the whole's Hessian H much as the fold's own does, since
/// both weight the same rows. It stays definite, where adding the Gram matrices' difference may
/// not.
DenseMatrix map_to_fold(const GramFold& fold) {
  constexpr double kRidge = 1e-6;  // For terms that are dependent, or that the fold lacks.
  const Index size = fold.objective()->size();
  Eigen::MatrixXd training = Eigen::MatrixXd::Map(fold.training().sums.gram.data(), size, size);
  Eigen::MatrixXd all = training;
  if (fold.scores()) all += Eigen::MatrixXd::Map(fold.held_out().sums.gram.data(), size, size);
  for (Index j = 0; j < size; ++j) {
    const double ridge = all(j, j) > 0 ? kRidge * all(j, j) : 1;
    training(j, j) += ridge;
    all(j, j) += ridge;
  }
  DenseMatrix map(size, size);
  Eigen::MatrixXd::Map(map.values.data(), size, size) =
      all.llt().matrixU().solve(Eigen::MatrixXd(training.llt().matrixU()));
  return map;
}

class FoldBatch {
 public:
  FoldBatch(const Problem& whole, std::span<const std::unique_ptr<GramFold>> folds)
      : whole_(whole),
        folds_(folds),
        options_(whole.options),
        maps_(folds.size()),
        latest_(folds.size()) {
    // A held-out error needs nine digits of the coefficients, where a fit has eleven.
    options_.tol *= 100;
    options_.on_progress = {};
    options_.threads = 1;
    for_each_index(std::ssize(folds), whole.threads(),
                   [&](Index fold) { maps_[fold] = map_to_fold(*folds[fold]); });
  }

  /// From the optimum of all the rows. Returns false if that is of no use.
  bool start(const Penalty& penalty) {
    Problem problem = whole_;
    problem.penalty.set_strength(penalty);
    problem.on_path = true;
    const Optimum all = find_optimum(problem, std::nullopt);
    whole_.data.verifier().end_fit(false);
    if (all.status != Status::converged || all.objective->basis != folds_[0]->objective()->basis)
      return false;
    plan_ = all.plan;
    plan_.max_gap_ratio = 1;
    for (Iterate& iterate : latest_) iterate.coefficients = all.coefficients;
    return plan_.form == HessianForm::stored && plan_.hessian != Arithmetic::double_double;
  }

  /// The members stand by penalty, and then by fold. Returns false if it was stopped.
  bool solve(std::span<const Penalty> penalties, Index all_fits) {
    members_.clear();
    problems_.clear();
    for (const Penalty& penalty : penalties) {
      for (int fold = 0; fold < std::ssize(folds_); ++fold) add_member(fold, penalty);
    }
    if (!hessians_.empty()) predict();
    if (!kept_well_) renew_hessian();
    if (!descend_together(whole_, members_, all_fits)) return false;
    if (!std::ranges::all_of(members_, converged)) {
      renew_hessian();
      if (!descend_together(whole_, members_, all_fits)) return false;
    }
    kept_well_ = std::ranges::all_of(members_, [](const Member& member) {
      return converged(member) && member.optimum.steps <= kFewSteps;
    });
    for (const Member& member : members_) {
      if (converged(member)) latest_[member.fit.left_out] = member.optimum.iterate;
    }
    return true;
  }

  std::span<const Member> members() const { return members_; }
  static bool converged(const Member& member) { return member.optimum.status == Status::converged; }

 private:
  static constexpr Index kFewSteps = 3;

  void add_member(int fold, const Penalty& penalty) {
    Problem& problem = problems_.emplace_back(whole_.design, options_, whole_.data,
                                              folds_[fold]->training().census);
    problem.penalty.set_strength(penalty);
    const auto objective = std::make_shared<Objective>(problem, *folds_[fold]->objective());
    objective->loss = whole_.loss;
    Member& member = members_.emplace_back(BatchFit{.left_out = fold}, Optimum{objective, plan_});
    member.optimum.iterate = latest_[fold];
    for (Index j = 0; j < objective->size(); ++j) {
      if (objective->terms[j].constant) member.optimum.iterate.coefficients[j] = {};
    }
  }

  /// Calls work(optimum) for each member that has not converged, with a solver on its fold's
  /// Hessian.
  template <class Work>
  void with_new_solvers(Work work) {
    for_each_index(std::ssize(members_), whole_.threads(), [&](Index k) {
      Optimum& optimum = members_[k].optimum;
      if (converged(members_[k])) return;
      optimum.iterate.sums.gram = hessians_[members_[k].fit.left_out];
      optimum.solver = make_solver(*optimum.objective, plan_, optimum.iterate);
      work(optimum);
    });
  }

  /// At its fold's last optimum, the gradient is what the last penalty asked for, so a member's
  /// first step needs no pass.
  void predict() {
    with_new_solvers([](Optimum& optimum) {
      Iterate& iterate = optimum.iterate;
      if (!iterate.sums.gradient.empty())
        add_scaled(iterate.coefficients, 1, optimum.solver->solve(iterate).change);
    });
  }

  /// At the mean of those that have not converged.
  void renew_hessian() {
    const Objective& objective = *members_.front().optimum.objective;
    const auto open =
        static_cast<double>(std::ssize(members_) - std::ranges::count_if(members_, converged));
    ExtendedVector mean(objective.size());
    for (const Member& member : members_) {
      if (!converged(member)) add_scaled(mean, 1 / open, member.optimum.iterate.coefficients);
    }
    Sums sums = whole_.data.evaluate(
        {objective.basis, objective.coordinates.in_basis(mean), objective.loss}, plan_.curvature());
    for (Member& member : members_) {
      RowTotals& totals = member.optimum.iterate.sums.totals;
      totals.weight = member.optimum.objective->problem.total_weight;
      totals.loss = sums.totals.loss * totals.weight / whole_.total_weight;
    }
    whole_.data.verifier().end_fit(false);
    if (!std::ranges::all_of(sums.gram, [](double entry) { return std::isfinite(entry); })) {
      hessians_.clear();
      for (Member& member : members_) member.optimum.solver.reset();
      return;
    }
    const DenseMatrix hessian(objective.size(), objective.size(), std::move(sums.gram));
    hessians_.resize(maps_.size());
    for_each_index(std::ssize(maps_), whole_.threads(), [&](Index fold) {
      const DenseMatrix& map = maps_[fold];
      hessians_[fold] =
          product_of(map.transposed(), product_of(hessian.view(), map.view()).view()).values;
    });
    with_new_solvers([](Optimum&) {});
  }

  const Problem& whole_;
  std::span<const std::unique_ptr<GramFold>> folds_;
  FitOptions options_;
  Plan plan_;
  std::vector<DenseMatrix> maps_;
  std::vector<Vector> hessians_;  ///< Each fold's.
  bool kept_well_ = false;
  std::vector<Iterate> latest_;  ///< Each fold's last optimum.
  std::deque<Problem> problems_;
  std::vector<Member> members_;
};

}  // namespace

bool folds_step_together(const Problem& whole, int folds) {
  return !whole.family.of_residual && !estimates_shape(whole.options) && whole.loss.labels == 0 &&
         whole.options.method == Method::automatic && !whole.options.steps &&
         whole.zero_is_feasible() && !whole.design.rows.columns.sparse() && folds > 1 &&
         whole.size() < 400 && whole.used_rows >= 50 * whole.size();
}

std::vector<std::vector<Vector>> step_folds_together(
    const Problem& whole, std::span<const std::unique_ptr<GramFold>> folds,
    std::span<const Penalty> penalties, const std::function<bool(Index)>& report) {
  // Fits whose λ are further apart than this have Hessians too unlike to share.
  constexpr double kMaxRatio = 2;
  const Index count = std::ssize(folds);
  const Index at_once = std::max<Index>((whole.data.on_gpu() ? 80 : 40) / count, 1);
  std::vector<std::vector<Vector>> answers(count, std::vector<Vector>(penalties.size()));
  FoldBatch batch(whole, folds);
  if (!batch.start(penalties.front())) return answers;
  for (Index first = 0, last = 0; first < std::ssize(penalties); first = last) {
    while (last < std::min(std::ssize(penalties), first + at_once) &&
           penalties[last].lambda * kMaxRatio >= penalties[first].lambda)
      ++last;
    if (!batch.solve(penalties.subspan(first, last - first), count * std::ssize(penalties))) break;
    Index solved = 0;
    for (Index k = 0; k < std::ssize(batch.members()); ++k) {
      const Member& member = batch.members()[k];
      if (!FoldBatch::converged(member)) continue;
      answers[k % count][first + k / count] =
          to_double(member.optimum.objective->coordinates.in_basis(member.optimum.coefficients));
      ++solved;
    }
    if (!report(solved) || solved == 0) break;
  }
  return answers;
}

}  // namespace talweg
