#include "core/batch/kernel_path.hpp"

#include <Eigen/Householder>

#include "core/base/moments.hpp"
#include "core/dataset/loaded_rows.hpp"
#include "core/objective/stable_basis.hpp"
#include "core/solve/directions/standardised_blocks.hpp"

namespace talweg {
namespace {

void describe_rows(const RowBlock& rows, bool weighted, RowKernel& kernel) {
  for (Index i = 0; i < rows.columns.rows; ++i) {
    kernel.factors.push_back(weighted ? std::sqrt(rows.weight(i)) : 1);
    kernel.targets.push_back(rows.target[i] - (rows.offsets.empty() ? 0 : rows.offsets[i]));
    kernel.weights.push_back(rows.weight(i));
  }
}

/// `block` has a row for each term.
void add_products(const Problem& problem, const MatrixView& block, Sums& sums) {
  add_sums(sums, problem.executor.run([&](Backend& backend) {
    return backend.load({block}, plain_columns(block.columns), {})
        ->evaluate(std::vector<double>(block.columns), Gram::full);
  }));
}

}  // namespace

RowKernel row_kernel(const Problem& training, const Design& held_out) {
  const Index trained = training.design.row_count();
  const Index all = trained + held_out.row_count();
  const Problem held(held_out, training.options, training.executor, held_out.row_count(), 1);
  Frame frame(stable_basis(training, Scan::all_rows), true);
  Index term = frame.basis.first_slope();
  Sums sums;
  for_each_standardised_block(training, frame, [&](const RowBlock& block) {
    Eigen::ArrayXXd joint(all, block.columns.rows);
    joint.topRows(trained) =
        Eigen::ArrayXXd::Map(static_cast<const double*>(block.columns.data), trained, joint.cols());
    for (Index k = 0; k < joint.cols(); ++k, ++term) {
      const TermStatistics::Entry& entry = frame.statistics.terms[term];
      const double constant = frame.coordinates.constant_part(term);
      auto values = joint.col(k).tail(all - trained);
      write_monomial(held, frame.coordinates, term, values.data());
      values = (values - constant - entry.mean) * (entry.constant ? 0 : 1 / entry.scale);
    }
    add_products(training, MatrixView::by_rows(joint.data(), joint.cols(), all), sums);
  });
  RowKernel kernel{std::move(sums.gram)};
  describe_rows(training.rows(), true, kernel);
  describe_rows(held_out.rows, false, kernel);
  kernel.folds.resize(trained, kNone);
  kernel.folds.resize(all, 0);
  return kernel;
}

RowKernel row_kernel(const Problem& whole, std::span<const int> folds) {
  Frame frame(stable_basis(whole, Scan::all_rows), true);
  Sums sums;
  for_each_standardised_block(
      whole, frame, [&](const RowBlock& block) { add_products(whole, block.columns, sums); });
  RowKernel kernel{.products = std::move(sums.gram), .folds = {folds.begin(), folds.end()}};
  describe_rows(whole.rows(), true, kernel);
  return kernel;
}

KernelPath::KernelPath(const RowKernel& kernel, int fold, bool intercept, Reduction reduction) {
  const Index all = std::ssize(kernel.folds);
  std::vector<Index> trained;
  std::vector<Index> held;
  for (Index i = 0; i < all; ++i) {
    if (kernel.weights[i] > 0) (kernel.folds[i] == fold ? held : trained).push_back(i);
  }
  const Index size = std::ssize(trained);
  const auto products = Eigen::MatrixXd::Map(kernel.products.data(), all, all);
  const auto factors = Eigen::VectorXd::Map(kernel.factors.data(), all);
  const auto targets = Eigen::VectorXd::Map(kernel.targets.data(), all);
  const Eigen::VectorXd roots = factors(trained);
  bordered_.resize(size, 1 + size);
  bordered_.col(0) = targets(trained);
  bordered_.rightCols(size) = products(trained, trained);
  held_ = factors(held).cwiseInverse().asDiagonal() * products(held, trained);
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
  constexpr double kLeastShift = 1e-7;
  constexpr double kResidual = 1e-13;
  const double shift = lambda * divisor_;
  // Solves (T + shift) x = targets by elimination, until the rows that are left have no part.
  Eigen::VectorXd x(bordered_.rows());
  Eigen::VectorXd pivots(bordered_.rows());
  Index size = 0;
  for (; size < bordered_.rows(); ++size) {
    if (size == std::ssize(diagonal_)) reflect();
    if (!(shift > kLeastShift * largest_)) return std::nullopt;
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
