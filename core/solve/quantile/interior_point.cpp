// Mehrotra's predictor-corrector method, with a barrier on the rows' variables alone. Each step is
// then a weighted least-squares model plus the penalty, which the ordinary direction solvers
// minimise, so that lasso zeros and bounds are met exactly, and ties need no rule of their own.
// At the optimum, Σ w u φ is a subgradient of the penalty, where u is a row's dual value.

#include "core/solve/quantile/interior_point.hpp"

#include <numeric>
#include <ranges>

#include "core/base/across_ranks.hpp"
#include "core/base/memory.hpp"
#include "core/solve/quantile/slacks.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// The value that this share of them lies under. It reorders them.
double order_statistic(Vector& values, double share) {
  if (values.empty()) return 0;
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

class InteriorPoint {
 public:
  InteriorPoint(const Objective& like, const HeldPart& part, Executor& cpu,
                const ExtendedVector& start, Goal goal)
      : part_(part),
        ranks_(part.design.ranks()),
        cpu_(cpu),
        goal_(goal),
        quantile_(like.loss.shape),
        tol_(goal == Goal::rough ? 0.1 : like.problem.options.tol),
        terms_(like.problem.design),
        unshifted_{like.basis.terms},
        coefficients_(start),
        reweighted_(start_rows(like)),
        data_(cpu, reweighted_, {}, share_of(like.problem)),
        problem_(terms_, like.problem.options, data_, like.problem.data.census()),
        objective_(problem_, like) {
    problem_.penalty = like.problem.penalty;
    // The penalty is made for a loss that grows with the square of the target's scale.
    problem_.penalty.lambda /= like.basis.target_scale;
    objective_.loss = {};
    plan_ = make_plan(problem_);
    // Each step is solved for once, and so must be solved in full.
    const auto too_rough = [&] {
      return plan_.direction == Direction::conjugate_gradients ||
             plan_.hessian == Arithmetic::float32;
    };
    while (too_rough() && raise_hessian(problem_, plan_)) {
    }
  }

  bool raise_plan() {
    if (!raise_hessian(problem_, plan_)) return false;
    // Beside the heaviest rows, Cholesky's solver would take a ridge penalty for none.
    if (problem_.penalty.active()) plan_.direction = Direction::proximal;
    return true;
  }

  /// The last run ended because rounding had parted the rows' variables from their residuals.
  bool drifted() const { return drifted_; }

  InteriorAnswer run(Index max_steps) {
    // If too few rows are held, the others' linear loss falls for ever, and μ grows.
    const double max_mu = part_.fixed_gradient.empty() ? HUGE_VAL : 100 * mu_;
    InteriorAnswer answer;
    for (;; ++answer.steps) {
      // The predictor aims at the optimum itself. Its error falls with the square of μ.
      Move predictor = predict();
      if (answer.steps == 0) answer.undetermined = undetermined_ = settle_rank();
      const Gap gap = measure(predictor, predictor.left);
      answer.gaps.push_back(gap.rows);
      answer.coefficients = moved(predictor, 1);
      answer.plan = plan_;
      if (gap.rows <= gap.aim || mu_ <= 1e-3 * kEpsilon * gap.size) {
        const std::optional<double> proved = goal_ == Goal::rough ? gap.rows : prove(predictor);
        if (proved) {
          answer.status = Status::converged;
          answer.coefficients = moved(predictor, 1);
          answer.gaps.back() = *proved;
        }
        if (proved || drifted_ || ++failures_ == kMaxFailures) return answer;
        if (failures_ > 1) raise_plan();
      }
      if (answer.steps >= max_steps || !std::isfinite(gap.rows) || mu_ > max_mu) return answer;
      if (!problem_.proceed(answer.steps)) {
        answer.status = Status::interrupted;
        return answer;
      }
      if (!correct(predictor)) return answer;
    }
  }

 private:
  static constexpr int kMaxFailures = 4;

  /// A step of the coefficients, and each row's z − Δη, where z is the residual that it is to meet.
  /// A row's Δu is that times its stiffness.
  struct Move {
    ExtendedVector change;
    Vector left;
    Step last;  ///< The solver's.
  };

  struct Gap {
    double rows;   ///< The duality gap, if the penalty's own conditions hold.
    double scale;  ///< Of the residuals, whatever the outliers.
    double size;   ///< Of the margins, to which their rounding is relative.
    double aim;
  };

  double share_of(const Problem& problem) const {
    return static_cast<double>(part_.design.row_count()) / static_cast<double>(problem.rows);
  }

  Index rows() const { return std::ssize(slacks_); }

  Vector residuals_at(const Objective& objective, const ExtendedVector& coefficients) const {
    Vector residuals(weights_.size());
    for_each_margin(part_.design, cpu_.cpu(),
                    {objective.basis, objective.coordinates.in_basis(coefficients), {}},
                    [&](const RowBlock&, Index first, const Vector& margins) {
                      for (Index i = 0; i < std::ssize(margins); ++i)
                        residuals[first + i] = weights_[first + i] > 0 ? -margins[i] : 0;
                    });
    cpu_.count_passes(cpu_.cpu(), share_of(objective.problem));
    return residuals;
  }

  /// Centres each row's variables, and returns the rows under the model's weights and target, which
  /// are then changed in place.
  Design start_rows(const Objective& like) {
    part_.design.for_each_block([&](const RowBlock& block) {
      for (Index i = 0; i < block.columns.rows; ++i) weights_.push_back(block.weight(i));
    });
    const Vector residuals = residuals_at(like, coefficients_);
    require_memory(80 * static_cast<double>(residuals.size()), "a quantile fit's variables");
    weight_ = total_of(ranks_, std::reduce(weights_.begin(), weights_.end()));
    Vector others = residuals;
    std::erase(others, 0.0);
    const double to_quantile = std::abs(order_statistic(others, quantile_));
    for (double& residual : others) residual = std::abs(residual);
    spread_ = greatest_of(ranks_, order_statistic(others, 0.5));
    if (spread_ == 0) spread_ = 1;
    mu_ = std::max(spread_, greatest_of(ranks_, to_quantile));
    // So that the duals start near to where they balance: about 0, or in a band, about τ − ½.
    share_ = part_.fixed_gradient.empty() ? quantile_ : 0.5;
    slacks_.reserve(residuals.size());
    for (const double residual : residuals)
      slacks_.push_back(Slacks::centred(residual, mu_, share_));
    model_weights_ = weights_;
    model_target_.resize(rows());
    return with_changed_blocks(part_.design, [this](RowBlock block, Index first, Vector&) {
      block.weights = std::span(model_weights_).subspan(first, block.columns.rows);
      block.target = std::span(model_target_).subspan(first, block.columns.rows);
      block.offsets = {};
      return block;
    });
  }

  /// Rank is decided at the start. Later the weights differ so widely that independent terms would
  /// pass for the data's rounding.
  std::vector<Index> settle_rank() {
    const auto varies = [&](Index j) { return !objective_.terms[j].constant; };
    if (std::ranges::none_of(solver_->undetermined, varies)) {
      terms_.input_precision = terms_.rows.columns.precision = Precision::float64;
      for (TermStatistics& term : objective_.terms) term.offset = 1;
    }
    return solver_->undetermined;
  }

  ExtendedVector moved(const Move& move, double length) const {
    ExtendedVector coefficients = coefficients_;
    add_scaled(coefficients, length, move.change);
    return coefficients;
  }

  /// The model at the end of a move. Its gradient is that of the duals there, −Σ w (u + Δu) φ.
  Iterate model_at(const Move& move, Curvature curvature = {}) {
    for (Index i = 0; i < rows(); ++i) {
      const Slacks& row = slacks_[i];
      const double dual = quantile_ * row.b - (1 - quantile_) * row.a;
      model_target_[i] = dual * (row.p / row.a + row.q / row.b) + move.left[i];
    }
    const Arithmetic arithmetic = std::max(plan_.gradient, plan_.hessian);
    Iterate iterate{moved(move, 1),
                    {},
                    data_.evaluate({unshifted_, {}, {}, arithmetic}, curvature),
                    arithmetic};
    if (!part_.fixed_gradient.empty()) add_scaled(iterate.sums.gradient, 1, part_.fixed_gradient);
    iterate.sums.totals.loss = weight_ * mu_;
    return iterate;
  }

  /// Goes on to the model's minimum. A working set may take some rounds to find its terms.
  void extend(Move& move, Iterate iterate) {
    constexpr int kMaxRounds = 20;
    for (int round = 1;; ++round) {
      move.last = solver_->solve(iterate);
      add_scaled(move.change, 1, move.last.change);
      for_each_margin(reweighted_, cpu_.cpu(),
                      {unshifted_,
                       objective_.coordinates.in_basis(move.last.change),
                       {},
                       iterate.arithmetic,
                       true},
                      [&](const RowBlock&, Index first, const Vector& margins) {
                        for (Index i = 0; i < std::ssize(margins); ++i)
                          move.left[first + i] -= weights_[first + i] > 0 ? margins[i] : 0;
                      });
      cpu_.count_passes(cpu_.cpu(), share_of(problem_));
      if (plan_.form != HessianForm::working_set || round == kMaxRounds ||
          (round > 1 && !move.last.new_model))
        return;
      iterate = model_at(move);
    }
  }

  Move predict() {
    Move move{ExtendedVector(objective_.size()), Vector(rows())};
    for (Index i = 0; i < rows(); ++i) {
      model_weights_[i] = weights_[i] * slacks_[i].stiffness();
      move.left[i] = slacks_[i].p - slacks_[i].q;
    }
    for (;;) {
      solver_.reset();
      if (plan_.curvature().order == SecondOrder::gram) require_gram_memory(objective_.size());
      Iterate iterate = model_at(move, plan_.curvature());
      solver_ = make_solver(objective_, plan_, iterate);
      if (solver_) {
        extend(move, std::move(iterate));
        return move;
      }
      if (!raise_plan()) throw std::logic_error("the surest Hessian gave no direction");
    }
  }

  /// At the end of a move toward the optimum. A dual value beyond its range counts as if its row's
  /// residual could grow by a typical one.
  Gap measure(const Move& move, const Vector& residuals) const {
    Vector sums(3);
    for (Index i = 0; i < rows(); ++i) {
      const Slacks& row = slacks_[i];
      const double residual = residuals[i];
      const double rise = row.stiffness() * move.left[i];
      const double a = row.a - rise;
      const double b = row.b + rise;
      sums[0] += weights_[i] * std::abs(residual * (residual > 0 ? a : b));
      sums[1] += weights_[i] * std::max({0.0, -a, -b});
      sums[2] += weights_[i] * pinball(residual, quantile_);
    }
    sums = added(ranks_, std::move(sums));
    const ExtendedVector coefficients = moved(move, 1);
    const double scale =
        std::min(spread_, (sums[2] + objective_.penalty_at(coefficients)) / weight_);
    double size = spread_;
    for (const auto [term, coefficient] :
         std::views::zip(objective_.terms, objective_.coordinates.in_basis(coefficients)))
      size += std::abs(coefficient.hi) * term.norm / std::sqrt(problem_.total_weight);
    // A hundredth of the tolerance gives the coefficients their digits too.
    return {sums[0] + sums[1] * std::max(scale, kEpsilon * size), scale, size,
            weight_ * (0.01 * tol_ * scale + 2 * kEpsilon * size)};
  }

  /// The most by which the duals' sum misses a subgradient of the penalty, over any term's scale.
  double imbalance(const Iterate& iterate, double scale) const {
    const ExtendedVector gradient = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    if (problem_.bounds_intercept()) return 0;  // Its solver is exact, and shows any in its gap.
    double worst = objective_.basis.intercept() ? std::abs(gradient[0].hi) * scale : 0;
    for (const Index j : objective_.varying_terms()) {
      // Terms that are dependent in all the rows differ only by the data's rounding.
      if (part_.fixed_gradient.empty() && std::ranges::binary_search(undetermined_, j)) continue;
      const TermStatistics& term = objective_.terms[j];
      const TermPenalty own = objective_.term_penalty(j);
      const double at = iterate.coefficients[j].hi;
      const double pull = -gradient[j].hi;
      const double unit =
          problem_.penalty.active() ? term.sd : term.norm / std::sqrt(problem_.total_weight);
      // A steep penalty lets the coefficient move only so far.
      const double room = std::min(scale / unit, std::abs(own.where_slope(pull) - at));
      const double excess = std::abs(pull - own.nearest_slope(at, pull));
      if (excess > 0) worst = std::max(worst, excess * (own.absent() ? scale / unit : room));
    }
    return worst;
  }

  /// Refines a move until its duals balance. Returns the duality gap, if that closes.
  std::optional<double> prove(Move& move) {
    constexpr int kMaxRounds = 3;
    Move refined = move;
    for (int round = 0; round < kMaxRounds; ++round) {
      extend(refined, model_at(refined));
      const Gap gap = measure(refined, refined.left);
      const double rest = refined.last.gap + imbalance(model_at(refined), gap.scale);
      const double allowed = problem_.total_weight * (tol_ * gap.scale + 16 * kEpsilon * gap.size) +
                             refined.last.gap_floor;
      if (!(gap.rows + rest <= allowed)) continue;
      move = std::move(refined);
      const double total = measure(move, residuals_at(objective_, moved(move, 1))).rows + rest;
      drifted_ = !(total <= gap.rows + rest + 8 * gap.aim);
      return drifted_ ? std::nullopt : std::optional(total);
    }
    return std::nullopt;
  }

  /// The longest steps of the primal and of the dual variables that leave them all positive, times
  /// `share`, and at most 1. A penalty couples the two, so that they are then the same.
  StepLengths lengths(const std::vector<Slacks>& steps, double share) const {
    double primal = 0;
    double dual = 0;
    for (Index i = 0; i < rows(); ++i) {
      if (weights_[i] == 0) continue;
      const Slacks& row = slacks_[i];
      primal = std::max({primal, -steps[i].p / row.p, -steps[i].q / row.q});
      dual = std::max({dual, -steps[i].a / row.a, -steps[i].b / row.b});
    }
    if (problem_.penalty.active()) primal = dual = std::max(primal, dual);
    return {share / std::max(share, greatest_of(ranks_, primal)),
            share / std::max(share, greatest_of(ranks_, dual))};
  }

  double mu_after(const std::vector<Slacks>& steps, StepLengths length) const {
    double sum = 0;
    for (Index i = 0; i < rows(); ++i)
      sum += weights_[i] * slacks_[i].after(steps[i], length).products();
    return total_of(ranks_, sum) / weight_;
  }

  /// Takes the step toward the central path that the predictor suggests. Returns false if it is not
  /// finite.
  bool correct(const Move& predictor) {
    std::vector<Slacks> steps = large_vector<Slacks>(rows());
    for (Index i = 0; i < rows(); ++i) steps[i] = slacks_[i].step(predictor.left[i], 0, 0);
    const double fall = std::min(1.0, mu_after(steps, lengths(steps, 1)) / mu_);
    // μ falls at most a thousandfold, since the Hessian's condition may rise with its square.
    const double aim = mu_ * std::max(fall * fall * fall, 1e-3);
    const auto aims = [&](const Slacks& step) {
      return std::pair(share_ * aim - step.p * step.a, (1 - share_) * aim - step.q * step.b);
    };
    Move move{ExtendedVector(objective_.size()), Vector(rows())};
    for (Index i = 0; i < rows(); ++i) {
      const Slacks& row = slacks_[i];
      const auto [aim_a, aim_b] = aims(steps[i]);
      move.left[i] = row.p - row.q - aim_a / row.a + aim_b / row.b;
    }
    extend(move, model_at(move));
    for (Index i = 0; i < rows(); ++i) {
      const auto [aim_a, aim_b] = aims(steps[i]);
      steps[i] = weights_[i] > 0 ? slacks_[i].step(move.left[i], aim_a, aim_b) : Slacks{};
    }
    const StepLengths length = lengths(steps, 0.999);
    mu_ = mu_after(steps, length);
    for (Index i = 0; i < rows(); ++i) slacks_[i] = slacks_[i].after(steps[i], length);
    coefficients_ = moved(move, length.primal);
    return std::isfinite(mu_) && mu_ > 0;
  }

  const HeldPart& part_;
  Ranks* ranks_;
  Executor& cpu_;
  Goal goal_;
  double quantile_;
  double tol_;
  Design terms_;
  Basis unshifted_;
  ExtendedVector coefficients_;

  Vector weights_;
  std::vector<Slacks> slacks_;
  Vector model_weights_;
  Vector model_target_;
  double weight_ = 0;
  double spread_ = 0;  ///< Of the residuals at the start.
  double mu_ = 0;      ///< The mean of p a + q b.
  double share_ = 0;   ///< Of μ, that p a has on the central path.
  int failures_ = 0;
  bool drifted_ = false;
  std::vector<Index> undetermined_;

  Design reweighted_;
  Dataset data_;
  Problem problem_;
  Objective objective_;
  Plan plan_;
  std::unique_ptr<DirectionSolver> solver_;
};

}  // namespace

InteriorAnswer minimise_pinball(const Objective& objective, const HeldPart& part, Executor& cpu,
                                const ExtendedVector& start, Goal goal, Index max_steps) {
  constexpr Index kMaxRun = 200;
  constexpr int kMaxRuns = 4;
  InteriorAnswer answer{.coefficients = start};
  bool surer = false;
  for (int run = 0; run < kMaxRuns; ++run) {
    InteriorPoint method(objective, part, cpu, answer.coefficients, goal);
    if (surer && !method.raise_plan()) break;
    InteriorAnswer next = method.run(std::min(max_steps - answer.steps, kMaxRun));
    next.gaps.insert(next.gaps.begin(), answer.gaps.begin(), answer.gaps.begin() + answer.steps);
    next.steps += answer.steps;
    answer = std::move(next);
    if (answer.status != Status::not_converged || answer.steps >= max_steps) break;
    if (method.drifted()) continue;
    // Float64 may have solved the steps too roughly, and so left the path. With rows left out, more
    // of them are the likelier cure.
    if (surer || !part.fixed_gradient.empty() || goal == Goal::rough) break;
    surer = true;
    answer.coefficients = start;
  }
  return answer;
}

}  // namespace talweg
