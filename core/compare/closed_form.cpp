#include "core/compare/closed_form.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/threads.hpp"
#include "core/compare/exact_rows.hpp"
#include "core/compare/householder.hpp"
#include "core/dataset/validation.hpp"

namespace talweg {
namespace {

double norm(const DoubleDouble* values, Index count) {
  double length = 0;
  for (Index i = 0; i < count; ++i) length = std::hypot(length, values[i].hi);
  return length;
}

/// The shift and scale that bring a column's counted rows into about [−1, 1].
Term centring(const Problem& problem, const MatrixView& matrix, Index column) {
  const std::span<const double> weights = problem.design.rows.weights;
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  matrix.visit_column(column, [&](auto value) {
    for (Index row = 0; row < matrix.rows; ++row) {
      if (!weights.empty() && weights[row] == 0) continue;
      least = std::min(least, value(row));
      greatest = std::max(greatest, value(row));
    }
  });
  const double middle = problem.design.terms.intercept() ? least / 2 + greatest / 2 : 0;
  const double reach = std::max(greatest - middle, middle - least);
  const double size = reach > 0 ? reach : std::max(std::abs(middle), 1.0);
  return {kNone, column, middle, std::ldexp(1.0, std::clamp(-std::ilogb(size), -1020, 1020))};
}

}  // namespace

ClosedForm::ClosedForm(const Problem& problem)
    : problem_(problem),
      size_(problem.size()),
      basis_(problem.design.terms),
      offsets_(size_, 1.0),
      triangle_(size_ + 1, size_ + 1),
      written_(size_, size_),
      scales_(size_),
      sizes_(size_),
      constant_(size_) {
  require_finite(problem.design);
  choose_basis();
  relate_terms();
  std::vector<ExtendedMatrix> triangles(exact_parts(problem), triangle_);
  const int spare_threads = triangles.size() == 1 ? problem.threads() : 1;
  in_exact_parts(problem, basis_, std::ssize(triangles), [&](ExactBlock& block) {
    absorb_rows(triangles[block.part], block.rows, spare_threads);
  });
  triangle_ = std::move(triangles.front());
  for (ExtendedMatrix& part : std::span(triangles).subspan(1))
    absorb_rows(triangle_, part, problem.threads());
  describe_terms();
  if (problem.options.lambda > 0) {
    solve_ridge();
  } else {
    solve_least_squares();
  }
  for (Index j = 0; j < size_; ++j) {
    optimum_[j] = constant_[j] ? DoubleDouble{} : optimum_[j] * (1 / basis_.target_scale);
  }
  for (DoubleDouble& weight : weights_) weight = weight * (1 / basis_.target_scale);
  if (!basis_.intercept()) return;
  optimum_[0] += to_extended(basis_.target_shift);
  weights_[0] += to_extended(basis_.target_shift);
}

void ClosedForm::choose_basis() {
  const RowBlock& rows = problem_.design.rows;
  std::vector<Term> columns(rows.columns.columns);
  for_each_index(rows.columns.columns, rows.columns.rows * size_ <= 32768 ? 1 : problem_.threads(),
                 [&](Index column) { columns[column] = centring(problem_, rows.columns, column); });
  for (Index j = basis_.first_slope(); j < size_; ++j) {
    Term& term = basis_.terms[j];
    term.shift = columns[term.column].shift;
    term.scale = columns[term.column].scale;
    if (basis_.chain()) continue;
    offsets_[j] = std::max(std::hypot(1.0, term.shift * term.scale),
                           term.parent == kNone ? 1 : offsets_[term.parent]);
  }
  const Term target =
      centring(problem_, MatrixView::by_columns(rows.target.data(), rows.columns.rows, 1), 0);
  basis_.target_shift = target.shift;
  basis_.target_scale = target.scale;
}

/// x = u / scale + shift, so a term as written is its parent times that.
void ClosedForm::relate_terms() {
  const Index constant = basis_.first_slope() - 1;
  std::map<std::pair<Index, Index>, Index> products;
  if (basis_.intercept()) written_(0, 0) = to_extended(1.0);
  for (Index j = basis_.first_slope(); j < size_; ++j) {
    const Term& term = basis_.terms[j];
    const Index parent = term.parent == kNone ? constant : term.parent;
    products[{parent, term.column}] = j;
    if (parent == kNone) written_(j, j) = to_extended(1 / term.scale);
    for (Index i = 0; i <= parent; ++i) {
      const DoubleDouble part = written_(i, parent);
      if (part.hi == 0) continue;
      written_(products.at({i, term.column}), j) += part * (1 / term.scale);
      written_(i, j) += part * term.shift;
    }
  }
}

void ClosedForm::describe_terms() {
  const double root_weight = std::sqrt(problem_.total_weight);
  const Index first = basis_.first_slope();
  for (Index j = 0; j < size_; ++j) {
    ExtendedVector column(size_);
    double parts_size = 0;
    for (Index k = 0; k <= j; ++k) {
      if (written_(k, j).hi == 0) continue;
      add_scaled(column.data(), written_(k, j), triangle_.column(k), k + 1);
      if (k >= first)
        parts_size += std::abs(written_(k, j).hi) * norm(triangle_.column(k), k + 1) / root_weight;
    }
    // The triangle's first row is the part along the intercept, so the rest is centred.
    const double deviation = norm(column.data() + first, size_ - first) / root_weight;
    sizes_[j] = norm(column.data(), size_) / root_weight;
    if (j < first) continue;
    constant_[j] =
        deviation == 0 ||
        problem_.rounding_share((basis_.chain() ? parts_size : sizes_[j]) / deviation) >= 1;
    scales_[j] = !problem_.options.standardize ? 1 : constant_[j] ? 0 : deviation;
  }
  ExtendedVector target(triangle_.column(size_), triangle_.column(size_) + size_ + 1);
  target[0] += triangle_(0, 0) * (basis_.target_shift * basis_.target_scale);
  target_size_ = norm(target.data(), size_ + 1) / root_weight / basis_.target_scale;
}

void ClosedForm::solve_least_squares() {
  std::vector<double> negligible(size_);
  for (Index j = 0; j < size_; ++j) {
    // One column's powers are dependent only if they are so exactly.
    const double tolerance =
        basis_.chain() ? 1e3 * kExtendedEpsilon : problem_.rounding_share(offsets_[j]);
    negligible[j] = tolerance * norm(triangle_.column(j), j + 1);
  }
  const PivotedQr qr(triangle_, negligible, basis_.first_slope());
  condition_ = qr.condition();
  const auto as_written = [&](ExtendedVector weights) {
    for (Index j = size_ - 1; j >= 0; --j) {
      weights[j] = weights[j] / written_(j, j);
      add_scaled(weights.data(), -weights[j], written_.column(j), j);
    }
    return weights;
  };
  weights_ = qr.solution();
  optimum_ = as_written(weights_);

  // Of all optima, the one with the least ‖sβ‖ is itself a least-squares problem.
  const std::vector<ExtendedVector> null_weights = qr.null_vectors();
  std::vector<ExtendedVector> vectors = null_weights;
  const Index count = std::ssize(vectors);
  if (count == 0) return;
  for (ExtendedVector& vector : vectors) vector = as_written(vector);
  vectors.push_back(optimum_);
  ExtendedMatrix system(size_, count + 1);
  for (Index k = 0; k <= count; ++k) {
    for (Index j = basis_.first_slope(); j < size_; ++j) {
      system(j, k) =
          vectors[k][j] *
          (scales_[j] > 0 ? scales_[j] : std::max(sizes_[j], std::abs(written_(j, j).hi)));
    }
  }
  const PivotedQr least(std::move(system), std::vector<double>(count, 1e-300), 0);
  const ExtendedVector amounts = least.solution();
  for (Index k = 0; k < count; ++k) {
    add_scaled(optimum_.data(), -amounts[k], vectors[k].data(), size_);
    add_scaled(weights_.data(), -amounts[k], null_weights[k].data(), size_);
  }
}

/// One QR of the terms as written, each over its root mean square, with the penalty rows under
/// them.
void ClosedForm::solve_ridge() {
  const double strength = std::sqrt(problem_.options.lambda * problem_.divisor());
  ExtendedMatrix system(2 * size_ + 1, size_ + 1);
  std::copy_n(triangle_.column(size_), size_ + 1, system.column(size_));
  std::vector<double> units(size_);
  for (Index j = 0; j < size_; ++j) {
    if (constant_[j]) continue;
    units[j] = std::ldexp(1.0, -std::ilogb(sizes_[j]));
    for (Index k = 0; k <= j; ++k) {
      add_scaled(system.column(j), written_(k, j) * units[j], triangle_.column(k), k + 1);
    }
    system(size_ + 1 + j, j) = to_extended(strength * scales_[j] * units[j]);
  }
  const PivotedQr qr(std::move(system), std::vector<double>(size_, 1e-300), basis_.first_slope());
  condition_ = qr.condition();
  optimum_ = qr.solution();
  for (Index j = 0; j < size_; ++j) optimum_[j] = optimum_[j] * units[j];
  weights_ = weights_of(optimum_);
}

std::vector<double> ClosedForm::ridge() const {
  std::vector<double> ridge = scales_;
  for (double& strength : ridge)
    strength *= problem_.options.lambda * problem_.divisor() * strength;
  return ridge;
}

ExtendedVector ClosedForm::weights_of(const ExtendedVector& coefficients) const {
  ExtendedVector weights(size_);
  for (Index j = 0; j < size_; ++j) {
    add_scaled(weights.data(), coefficients[j], written_.column(j), j + 1);
  }
  return weights;
}

double ClosedForm::objective(const ExtendedVector& coefficients, ExtendedVector weights) const {
  if (basis_.intercept()) weights[0] -= to_extended(basis_.target_shift);
  ExtendedVector residual(triangle_.column(size_), triangle_.column(size_) + size_ + 1);
  double penalty = 0;
  for (Index j = 0; j < size_; ++j) {
    add_scaled(residual.data(), -weights[j] * basis_.target_scale, triangle_.column(j), j + 1);
    if (problem_.options.lambda > 0)
      penalty += problem_.options.lambda * std::pow(scales_[j] * coefficients[j].hi, 2) / 2;
  }
  return std::pow(norm(residual.data(), size_ + 1) / basis_.target_scale, 2) / 2 /
             problem_.divisor() +
         penalty;
}

std::vector<double> ClosedForm::predictions(const ExtendedVector& weights) const {
  std::vector<double> predictions(problem_.design.row_count());
  in_exact_parts(problem_, basis_, exact_parts(problem_), [&](const ExactBlock& block) {
    ExtendedVector sums(block.rows.rows());
    for (Index j = 0; j < size_; ++j)
      add_scaled(sums.data(), weights[j], block.rows.column(j), std::ssize(sums));
    for (Index i = 0; i < std::ssize(sums); ++i) {
      const double weight = problem_.design.rows.weight(block.first_row + i);
      predictions[block.first_row + i] = weight > 0 ? sums[i].hi / std::sqrt(weight) : 0;
    }
  });
  return predictions;
}

}  // namespace talweg
