#include "core/study/kernel_path.hpp"

#include <Eigen/Eigenvalues>

#include "core/moments.hpp"
#include "core/solve/loaded_rows.hpp"
#include "core/solve/stable_basis.hpp"
#include "core/solve/standardised_blocks.hpp"

namespace talweg {
namespace {

std::vector<double> targets_less_offsets(const RowBlock& rows) {
  std::vector<double> targets(rows.target.begin(), rows.target.end());
  for (std::size_t i = 0; i < targets.size(); ++i)
    targets[i] = rows.weight(static_cast<Index>(i)) == 0
                     ? 0
                     : targets[i] - (rows.offsets.empty() ? 0 : rows.offsets[i]);
  return targets;
}

/// Of the training rows and then the held-out ones, all standardised as the training rows are.
std::vector<double> joint_kernel(const Problem& training, const Problem& held) {
  const Index trained = training.design.row_count();
  const Index all = trained + held.design.row_count();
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
    add_sums(sums, training.executor.run([&](Backend& backend) {
      return backend
          .load({MatrixView::by_rows(joint.data(), joint.cols(), all)}, plain_columns(all), {})
          ->evaluate(std::vector<double>(all), Gram::full);
    }));
  });
  return std::move(sums.gram);
}

}  // namespace

KernelPath::KernelPath(const Problem& training, const Design& held_out)
    : divisor_(training.divisor()),
      held_targets_(targets_less_offsets(held_out.rows)),
      held_weights_(held_out.rows.weights.begin(), held_out.rows.weights.end()) {
  const RowBlock& rows = training.rows();
  const Index trained = rows.columns.rows;
  const Index held = held_out.row_count();
  const std::vector<double> joint =
      joint_kernel(training, {held_out, training.options, training.executor, held, 1});
  const auto kernel = Eigen::MatrixXd::Map(joint.data(), trained + held, trained + held);

  sides_ = targets_less_offsets(rows);
  const double mean =
      training.design.terms.intercept() ? Moments::of(sides_, rows.weights).average() : 0;
  for (Index i = 0; i < trained; ++i) sides_[i] = (sides_[i] - mean) * std::sqrt(rows.weight(i));
  for (double& target : held_targets_) target -= mean;
  sides_.resize(trained * (1 + held));
  auto sides = Eigen::MatrixXd::Map(sides_.data(), trained, 1 + held);
  sides.rightCols(held) = kernel.topRightCorner(trained, held);

  const Eigen::Tridiagonalization<Eigen::MatrixXd> reduced(
      Eigen::MatrixXd(kernel.topLeftCorner(trained, trained)));
  sides = reduced.matrixQ().transpose() * Eigen::MatrixXd(sides);
  for (Index i = 0; i < trained; ++i) {
    diagonal_.push_back(reduced.packedMatrix()(i, i));
    beside_.push_back(i == 0 ? 0 : reduced.packedMatrix()(i, i - 1));
    largest_ = std::max(largest_, 2 * diagonal_.back());
  }
}

std::optional<double> KernelPath::error(double lambda) const {
  const double shift = lambda * divisor_;
  if (!(shift > 1e-7 * largest_)) return std::nullopt;
  // Solves (T + shift) x = targets by elimination.
  const Index size = std::ssize(diagonal_);
  Eigen::VectorXd x = Eigen::VectorXd::Map(sides_.data(), size);
  Eigen::VectorXd pivots = Eigen::ArrayXd::Map(diagonal_.data(), size) + shift;
  for (Index i = 1; i < size; ++i) {
    const double factor = beside_[i] / pivots[i - 1];
    pivots[i] -= factor * beside_[i];
    x[i] -= factor * x[i - 1];
  }
  for (Index i = size - 1; i >= 0; --i)
    x[i] = (x[i] - (i + 1 < size ? beside_[i + 1] * x[i + 1] : 0)) / pivots[i];

  std::vector<double> squares = held_targets_;
  for (Index i = 0; i < std::ssize(squares); ++i)
    squares[i] =
        std::pow(squares[i] - x.dot(Eigen::VectorXd::Map(&sides_[(1 + i) * size], size)), 2);
  const Moments errors = Moments::of(squares, held_weights_);
  return errors.weight > 0 && std::isnormal(errors.average()) ? std::optional(errors.average())
                                                              : std::nullopt;
}

}  // namespace talweg
