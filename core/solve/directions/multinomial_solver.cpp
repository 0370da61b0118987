#include <Eigen/Core>
#include <utility>

#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/direction.hpp"

namespace talweg {
namespace {

using LabelArray = Eigen::ArrayXXd;  ///< A column for each label.

std::span<const double> entries_of(const LabelArray& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

/// Approximates the Hessian with its penalty, from a sample of the rows: whole, or by each label's
/// own block, or by its diagonal.
class LabelPreconditioner {
 public:
  LabelPreconditioner(const Objective& objective, const Iterate& iterate, const LabelArray& ridge,
                      const LabelArray& free)
      : objective_(objective), free_(free), diagonal_(ridge) {
    const Problem& problem = objective.problem;
    const auto [curvature, count] = multinomial_preconditioner(problem);
    std::optional<Dataset> sample;
    if (count < problem.rows) sample.emplace(problem.data, spread_rows(problem.rows, count), false);
    if (sample && !(sample->census().total_weight() > 0)) sample.reset();
    Dataset& rows = sample ? *sample : problem.data;
    Sums sums = rows.evaluate({objective.basis, iterate.in_basis, objective.loss}, curvature);
    const double scale = problem.total_weight / rows.census().total_weight();
    // The sample may have missed a rare term's rows, so each term gets the curvature of one more.
    const double one_row = (sample ? 1 : 1e-6) / static_cast<double>(rows.census().used_rows);
    for (Index j = 0; j < ridge.size(); ++j) {
      const double share = objective.label_weights[j / ridge.rows()] / problem.total_weight;
      diagonal_(j) += one_row * share * std::pow(objective.terms[j].norm, 2);
    }
    whole_ = curvature.order == SecondOrder::gram;
    if (whole_) {
      add_factor(objective.coordinates.solver_gram(std::move(sums.gram)), scale, 0, ridge.size());
    } else if (curvature.order == SecondOrder::blocks) {
      add_blocks(sums.blocks, scale);
    } else {
      diagonal_ +=
          scale * LabelArray::Map(to_double(sums.term_squares).data(), ridge.rows(), ridge.cols());
    }
  }

  bool sound() const { return !std::ranges::contains(factors_, nullptr); }
  /// Of the Hessian, roughly.
  const LabelArray& diagonal() const { return diagonal_; }

  /// Each label's own block knows nothing of the shift that changes no probability. So the blocks
  /// act on all the labels, and their answer is shifted to be zero at the fixed one, or on average.
  LabelArray apply(LabelArray residual) const {
    shift(residual, true);
    residual = solve(std::move(residual));
    shift(residual, false);
    return residual;
  }

 private:
  void add_blocks(const std::vector<double>& blocks, double scale) {
    const Index size = free_.rows();
    std::vector<Index> first(size);
    std::ranges::iota(first, 0);
    for (Index label = 0; label < free_.cols(); ++label) {
      std::vector<double> block(std::from_range,
                                std::span(blocks).subspan(label * size * size, size * size));
      if (!objective_.coordinates.trivial())
        block = objective_.coordinates.solver_gram(block, size, first, first);
      add_factor(std::move(block), scale, label * size, size);
    }
  }

  void add_factor(std::vector<double> gram, double scale, Index first, Index size) {
    constexpr double kDamping = 1e-6;  // Above float32's rounding.
    const auto left_out = [&](Index j) { return whole_ ? free_(j) == 0 : !takes_part(first + j); };
    for (Index j = 0; j < size; ++j) {
      for (Index i = 0; i < size; ++i) gram[j * size + i] *= left_out(i) || left_out(j) ? 0 : scale;
      if (left_out(j)) continue;
      double& entry = gram[j * size + j];
      entry = diagonal_(first + j) += (1 + kDamping) * entry;
    }
    factors_.push_back(dense_factor(std::move(gram), size, objective_.problem.threads()));
  }

  /// It is free, or only fixed for the others to be measured from.
  bool takes_part(Index j) const {
    return free_(j) != 0 ||
           (objective_.label_weights[j / free_.rows()] > 0 && !objective_.terms[j].constant);
  }

  LabelArray solve(LabelArray vector) const {
    if (factors_.empty()) return (diagonal_ > 0).select(vector / diagonal_, 0);
    const Index size = vector.size() / std::ssize(factors_);
    for (Index k = 0; k < std::ssize(factors_); ++k) {
      const ExtendedVector part = to_extended(entries_of(vector).subspan(k * size, size));
      std::ranges::copy(to_double(factors_[k]->solve(part)), &vector(k * size));
    }
    return vector;
  }

  void shift(LabelArray& vector, bool transposed) const {
    const Index size = vector.rows();
    for (Index j = 0; j < size; ++j) {
      Index fixed = kNone;
      for (Index label = 0; label < vector.cols(); ++label) {
        if (free_(j, label) == 0 && takes_part(label * size + j)) fixed = label;
      }
      if (whole_ && fixed != kNone) continue;
      const double sum = (vector.row(j) * free_.row(j)).sum();
      if (fixed != kNone && transposed) {
        vector(j, fixed) = -sum;
      } else {
        const double origin =
            fixed != kNone ? vector(j, fixed) : sum / std::max(free_.row(j).sum(), 1.0);
        vector.row(j) = (vector.row(j) - origin) * free_.row(j);
      }
    }
  }

  const Objective& objective_;
  const LabelArray& free_;
  LabelArray diagonal_;
  bool whole_;
  std::vector<std::unique_ptr<Factor>> factors_;
};

class MultinomialSolver final : public DirectionSolver {
 public:
  MultinomialSolver(const Objective& objective, const Iterate& iterate)
      : objective_(objective),
        free_(by_term([&](Index j) {
          return objective.terms[j].fixed ||
                         (objective.terms[j].constant && objective.problem.penalty.active())
                     ? 0.0
                     : 1.0;
        })),
        ridge_(by_term([&](Index j) { return objective.ridge(j); })),
        preconditioner_(objective, iterate, ridge_, free_) {
    norms.assign_range(entries_of((preconditioner_.diagonal() * free_).sqrt().eval()));
    for (Index j = 0; j < objective.size(); ++j) {
      if (free_(j) == 0) undetermined.push_back(j);
    }
    rank = objective.size() - std::ssize(undetermined);
  }

  bool sound() const { return preconditioner_.sound(); }

  /// Conjugate gradients, run further as the optimum nears.
  Step solve(const Iterate& iterate) override {
    const Problem& problem = objective_.problem;
    const LabelArray position = by_term([&](Index j) { return iterate.coefficients[j].hi; });
    const LabelArray downhill = -(by_solver(iterate.sums.gradient) + ridge_ * position * free_);
    LabelArray change = LabelArray::Zero(free_.rows(), free_.cols());
    LabelArray residual = downhill;
    LabelArray direction = preconditioner_.apply(residual);
    const double first = (residual * direction).sum();
    const double value = iterate.sums.totals.loss + objective_.penalty_at(iterate.coefficients);
    const double tol = problem.options.tol;
    // Newton's own error is about the square of the gap, and less than the tolerance is of no use.
    const double wanted = std::max(first * std::clamp(first / value, 1e-12, 0.02),
                                   std::min(0.1 * first, 100 * tol * tol * value));
    const Index patience = multinomial_patience(problem);
    double squares = first;
    Index passes = 0;
    for (; squares > wanted && passes < patience && problem.proceed(0); ++passes) {
      const LabelArray product = times(iterate, direction);
      const double length = squares / (direction * product).sum();
      if (!(length > 0 && std::isfinite(length))) break;
      change += length * direction;
      residual -= length * product;
      const LabelArray preconditioned = preconditioner_.apply(residual);
      const double earlier = std::exchange(squares, (residual * preconditioned).sum());
      direction = preconditioned + squares / earlier * direction;
    }
    // 2 × gap = gᵀ H⁻¹ g = gᵀ δ + rᵀ H⁻¹ r. The last part is small, but only estimated, so it
    // counts ten times.
    return {.change = to_extended(entries_of(change)),
            .gap = (std::abs((downhill * change).sum()) + 10 * std::abs(squares)) / 2,
            .slow = squares > std::max(wanted, 0.01 * first) &&
                    (passes < patience || may_store_hessian(problem))};
  }

 private:
  template <class Value>
  LabelArray by_term(Value value) const {
    const Index labels = objective_.loss.labels;
    LabelArray array(objective_.size() / labels, labels);
    for (Index j = 0; j < array.size(); ++j) array(j) = value(j);
    return array;
  }

  LabelArray by_solver(ExtendedVector gradient) const {
    gradient = objective_.coordinates.solver_gradient(std::move(gradient));
    return by_term([&](Index j) { return gradient[j].hi * free_(j); });
  }

  LabelArray times(const Iterate& iterate, const LabelArray& vector) const {
    const ExtendedVector in_basis =
        objective_.coordinates.in_basis(to_extended(entries_of(vector)));
    return by_solver(objective_.problem.data.hessian_product(iterate.point(objective_), in_basis)
                         .gradient) +
           ridge_ * vector;
  }

  const Objective& objective_;
  LabelArray free_;  ///< 1 where the coefficient may change, and else 0.
  LabelArray ridge_;
  LabelPreconditioner preconditioner_;
};

}  // namespace

std::unique_ptr<DirectionSolver> multinomial_solver(const Objective& objective,
                                                    const Iterate& iterate) {
  auto solver = std::make_unique<MultinomialSolver>(objective, iterate);
  return solver->sound() ? std::move(solver) : nullptr;
}

}  // namespace talweg
