#include "core/solve/directions/conjugate_model.hpp"

#include <Eigen/Core>
#include <numeric>
#include <utility>

namespace talweg {
namespace {

/// The intercept is always at its best, so the unknowns are the slopes. Its own entry stays 0.
class ConjugateModel final : public LocalModel {
  using Array = Eigen::ArrayXd;

 public:
  ConjugateModel(const Problem& problem, const Frame& frame, Vector curvatures)
      : problem_(problem),
        size_(problem.size()),
        curvatures_(std::move(curvatures)),
        total_curvature_(std::reduce(curvatures_.begin(), curvatures_.end())),
        means_(Array::Zero(size_)),
        ridge_(means_),
        inverse_ridge_(means_),
        inverse_diagonal_(means_) {
    const RowBlock rows{problem.rows().columns, {}, curvatures_};
    products_ = problem.host().load(rows, {frame.basis.terms}, {});
    if (frame.basis.intercept()) {
      // With every residual 1, the gradient is the sum of each term.
      const Audit sums = problem.host().audit(rows, {frame.basis.terms, 1}, {},
                                              ExtendedVector(size_), Arithmetic::float64, {});
      means_ = Array::Map(to_double(sums.gradient).data(), size_) / total_curvature_;
    }
    norms.assign(size_, std::sqrt(total_curvature_));
    rank = size_;
    for (Index j = frame.basis.first_slope(); j < size_; ++j) {
      const TermStatistics::Entry& term = frame.statistics.terms[j];
      norms[j] *= term.deviation;
      rank -= term.constant ? 1 : 0;
      if (term.constant) continue;
      ridge_[j] = ridge_of(problem, frame, j);
      inverse_ridge_[j] = 1 / ridge_[j];
      inverse_diagonal_[j] = 1 / (norms[j] * norms[j] + ridge_[j]);
      condition = std::max(condition, inverse_ridge_[j] / inverse_diagonal_[j]);
    }
  }

  bool sound() const { return condition <= 1e7 && means_.allFinite(); }

  Proposal propose(const Pass& pass, const ExtendedVector& state) override {
    const bool intercept = problem_.design.terms.intercept();
    const Array position = Array::Map(to_double(state).data(), size_);
    const Array downhill = -(centred(to_double(pass.audit.gradient)) + ridge_ * position);
    Proposal proposal{.penalty = (ridge_ * position * position).sum() / 2};
    Array step = Array::Zero(size_);
    Array left = downhill;
    proposal.laboured = !solve(step, left, std::abs(pass.audit.totals.loss) + proposal.penalty);

    // 2 × gap = gᵀ H⁻¹ g = gᵀ δ + rᵀ δ + rᵀ H⁻¹ r, and H is at least the penalty's curvature.
    const double level = intercept ? pass.audit.gradient[0].hi / total_curvature_ : 0;
    proposal.gap = (((downhill + left) * step + left * left * inverse_ridge_).sum() +
                    level * level * total_curvature_) /
                   2;
    if (intercept) step[0] = -level - (means_ * step).sum();
    proposal.step = to_extended(std::span(step.data(), size_));
    return proposal;
  }

 private:
  Array centred(const Vector& gradient) const {
    return Array::Map(gradient.data(), size_) - means_ * gradient[0];
  }

  Array times_hessian(const Array& slopes) const {
    Vector weights(slopes.begin(), slopes.end());
    weights[0] -= (means_ * slopes).sum();
    return centred(products_->evaluate(weights, Gram::none).gradient) + ridge_ * slopes;
  }

  /// Takes H × step out of `left`, more exactly as the optimum nears. Returns false if it stopped
  /// because Hessians would cost less.
  bool solve(Array& step, Array& left, double objective) const {
    const auto side = static_cast<double>(std::min(size_, problem_.used_rows));
    const double passes_per_digit = 12 + side / 100;
    Array direction = left * inverse_diagonal_;
    const double first = (left * direction).sum();
    const double tol = problem_.options.tol;
    const double share = std::clamp(std::sqrt(first / objective) / 10, 1e-8, 0.01);
    const double wanted =
        std::max(share * first, std::min(0.1 * first, 100 * tol * tol * objective));
    double squares = first;
    double least = first;
    for (int passes = 0; squares > wanted; ++passes) {
      if (passes > passes_per_digit * (1 + std::log10(first / least) / 2)) return false;
      const Array change = times_hessian(direction);
      const double length = squares / (direction * change).sum();
      if (!(length > 0 && std::isfinite(length))) return false;
      step += length * direction;
      left -= length * change;
      const double earlier = std::exchange(squares, (left * left * inverse_diagonal_).sum());
      direction = left * inverse_diagonal_ + squares / earlier * direction;
      least = std::min(least, squares);
    }
    return true;
  }

  const Problem& problem_;
  Index size_;
  Vector curvatures_;
  double total_curvature_;
  Array means_;
  Array ridge_;
  Array inverse_ridge_;
  Array inverse_diagonal_;
  std::unique_ptr<ResidentRows> products_;
};

}  // namespace

bool conjugate_gradients_pay(const Problem& problem) {
  // With more rows for each term, a sample's Hessian is cheap and good. A path shares its Hessians.
  return problem.penalty.active() && problem.penalty.quadratic() && !problem.on_path &&
         !problem.streamed() && !problem.rows().columns.sparse() && problem.on_host() &&
         problem.design.terms.linear() && std::min(problem.size(), problem.used_rows) >= 128 &&
         problem.design.row_count() < 500 * problem.size();
}

std::unique_ptr<LocalModel> conjugate_model(const Problem& problem, const Frame& frame,
                                            Vector curvatures) {
  auto model = std::make_unique<ConjugateModel>(problem, frame, std::move(curvatures));
  return model->sound() ? std::move(model) : nullptr;
}

}  // namespace talweg
