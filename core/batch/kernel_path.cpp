#include "core/batch/kernel_path.hpp"

#include <Eigen/Householder>

#include "core/base/moments.hpp"
#include "core/objective/survey.hpp"

namespace talweg {

FoldKernels::FoldKernels(const Problem& whole, const Folds& folds) : whole_(whole), folds_(folds) {
  const Basis level{{Term{}}};
  kernel_.weights = whole.data.curvatures({level, {}, {}});
  kernel_.targets = whole.data.margins({level, {}, {}});
  for (double& target : kernel_.targets) target = -target;
  // Raw scales do not depend on the rows, so one kernel then serves every fold.
  if (!whole.options.standardize) make_products(whole.data);
}

void FoldKernels::make_products(Dataset& training) {
  Problem problem(whole_.design, whole_.options, training);
  problem.penalty = {.lambda = 1};
  const StandardisedTerms terms(*survey(problem, true).objective);
  kernel_.products = whole_.data.kernel(terms.basis, terms.scaling, Arithmetic::float64).gram;
  whole_.data.verifier().end_fit(true);
}

std::vector<Index> FoldKernels::rows_of(int fold, bool held_out) const {
  std::vector<Index> rows = folds_.side(fold, held_out).rows;
  const std::span<const int> labels = whole_.design.rows.folds;
  for (Index i = 0; i < std::ssize(labels); ++i) {
    if ((labels[i] == fold) == held_out) rows.push_back(i);
  }
  std::erase_if(rows, [&](Index i) { return kernel_.weights[i] == 0; });
  return rows;
}

KernelPath FoldKernels::path(int fold) {
  if (whole_.options.standardize) {
    Dataset training(whole_.data, folds_.side(fold, false));
    make_products(training);
  }
  return {kernel_, rows_of(fold, false), rows_of(fold, true), whole_.design.terms.intercept(),
          whole_.options.reduction};
}

KernelPath::KernelPath(const RowKernel& kernel, std::span<const Index> trained,
                       std::span<const Index> held, bool intercept, Reduction reduction) {
  const Index all = std::ssize(kernel.weights);
  const Index size = std::ssize(trained);
  const auto products = Eigen::MatrixXd::Map(kernel.products.data(), all, all);
  const auto targets = Eigen::VectorXd::Map(kernel.targets.data(), all);
  const Eigen::VectorXd roots =
      Eigen::VectorXd::Map(kernel.weights.data(), all)(trained).cwiseSqrt();
  bordered_.resize(size, 1 + size);
  bordered_.col(0) = targets(trained);
  bordered_.rightCols(size) = roots.asDiagonal() * products(trained, trained) * roots.asDiagonal();
  held_ = products(held, trained) * roots.asDiagonal();
  held_targets_ = targets(held);
  for (const Index i : held) held_weights_.push_back(kernel.weights[i]);
  if (size == 0) return;
  if (reduction == Reduction::mean) divisor_ = roots.squaredNorm();
  largest_ = 2 * bordered_.diagonal(1).maxCoeff();
  if (intercept) centre(roots);
  bordered_.col(0).array() *= roots.array();
}

/// About the training rows' means. With u the unit vector along √w, the kernel loses its part along
/// u on both sides.
void KernelPath::centre(const Eigen::VectorXd& roots) {
  const Index size = roots.size();
  const Eigen::VectorXd weights = roots.cwiseAbs2();
  const double mean = Moments::of({bordered_.data(), bordered_.data() + size},
                                  {weights.data(), weights.data() + size})
                          .average();
  bordered_.col(0).array() -= mean;
  held_targets_.array() -= mean;
  const Eigen::VectorXd unit = roots.normalized();
  Eigen::VectorXd along = bordered_.rightCols(size) * unit;
  held_.rowwise() -= along.transpose() / roots.norm();
  held_.noalias() -= (held_ * unit).eval() * unit.transpose();
  along -= unit.dot(along) / 2 * unit;
  bordered_.rightCols(size).selfadjointView<Eigen::Lower>().rankUpdate(unit, along, -1);
}

/// Makes one more row of the tridiagonal matrix, and one more column of `held_`.
void KernelPath::reflect() {
  const Index done = std::ssize(diagonal_);
  const Index left = bordered_.rows() - done;
  Eigen::VectorXd normal = bordered_.col(done).tail(left);
  double factor = 0;
  normal.makeHouseholderInPlace(factor, beside_.emplace_back());
  normal[0] = 1;
  auto rest = bordered_.bottomRightCorner(left, left);
  Eigen::VectorXd image = rest.selfadjointView<Eigen::Lower>() * (factor * normal);
  image -= factor / 2 * image.dot(normal) * normal;
  rest.selfadjointView<Eigen::Lower>().rankUpdate(normal, image, -1);
  auto held = held_.rightCols(left);
  held.noalias() -= (held * (factor * normal)).eval() * normal.transpose();
  diagonal_.push_back(rest(0, 0));
  largest_ = std::max(largest_, 2 * diagonal_.back());
}

std::optional<double> KernelPath::error(double lambda) {
  constexpr double kMinShift = 1e-7;
  constexpr double kResidual = 1e-13;
  const double shift = lambda * divisor_;
  // Solves (T + shift) x = targets by elimination, until the rows that are left have no part.
  Eigen::VectorXd x(bordered_.rows());
  Eigen::VectorXd pivots(bordered_.rows());
  Index size = 0;
  for (; size < bordered_.rows(); ++size) {
    if (size == std::ssize(diagonal_)) reflect();
    if (!(shift > kMinShift * largest_)) return std::nullopt;
    const double factor = size == 0 ? 0 : beside_[size] / pivots[size - 1];
    pivots[size] = diagonal_[size] + shift - factor * beside_[size];
    x[size] = size == 0 ? beside_[0] : -factor * x[size - 1];
    if (std::abs(x[size]) <= kResidual * std::abs(beside_[0])) break;
  }
  for (Index i = size - 1; i >= 0; --i)
    x[i] = (x[i] - (i + 1 < size ? beside_[i + 1] * x[i + 1] : 0)) / pivots[i];
  const Eigen::VectorXd squares = (held_targets_ - held_.leftCols(size) * x.head(size)).cwiseAbs2();
  const Moments errors =
      Moments::of({squares.data(), squares.data() + squares.size()}, held_weights_);
  return bordered_.rows() > 0 && errors.weight > 0 && std::isnormal(errors.average())
             ? std::optional(errors.average())
             : std::nullopt;
}

}  // namespace talweg
