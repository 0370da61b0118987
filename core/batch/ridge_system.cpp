#include "core/batch/ridge_system.hpp"

#include <Eigen/Eigenvalues>

namespace talweg {

RidgeSystem::RidgeSystem(const Objective& objective, const Vector& gram)
    : objective_(objective), hessian_(stored_hessian(objective, gram)) {
  for (Index k = 0; k < hessian_->size(); ++k)
    sizes_.push_back(hessian_->norms[k] / objective.terms[hessian_->terms[k]].scale);
}

DenseMatrix RidgeSystem::matrix() const {
  DenseMatrix matrix(hessian_->size(), hessian_->size());
  for (Index j = 0; j < matrix.columns; ++j) {
    const double* column = hessian_->column(j);
    for (Index i = j; i < matrix.rows; ++i) matrix[i, j] = column[i] * sizes_[i] * sizes_[j];
  }
  return matrix;
}

Vector RidgeSystem::right_side(const ExtendedVector& gradient) const {
  Vector right = hessian_->slope(objective_.coordinates.solver_gradient(gradient));
  for (Index k = 0; k < hessian_->size(); ++k) right[k] *= -sizes_[k];
  return right;
}

Vector RidgeSystem::in_basis(std::span<const double> slopes, const ExtendedVector& gradient) const {
  ExtendedVector coefficients(objective_.size());
  for (Index k = 0; k < hessian_->size(); ++k)
    coefficients[hessian_->terms[k]].hi = slopes[k] / objective_.terms[hessian_->terms[k]].scale;
  hessian_->complete_step(gradient, coefficients);
  return to_double(objective_.coordinates.in_basis(coefficients));
}

Spectrum Spectrum::unpenalised(const Objective& objective, const Vector& gram, Index nullity) {
  Objective own = objective;
  own.coordinates = {own.basis, false};
  for (Index j = own.basis.first_slope(); j < own.size(); ++j) {
    own.terms[j].scale = own.terms[j].norm;
    own.terms[j].constant = own.terms[j].constant || own.terms[j].norm == 0;
  }
  return {own, gram, nullity};
}

Spectrum::Spectrum(const Objective& objective, const Vector& gram, Index nullity)
    : directions_(objective.size(), objective.size()),
      eigenvalues_(objective.size(), NAN),
      divisor_(objective.problem.divisor()) {
  const Index first = objective.basis.first_slope();
  if (first == 1) directions_[0, 0] = 1 / std::sqrt(gram[0]);
  const RidgeSystem system(objective, gram);
  const DenseMatrix matrix = system.matrix();
  if (matrix.rows <= nullity) return;
  nullity = std::max<Index>(nullity, 0);
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      Eigen::MatrixXd::Map(matrix.values.data(), matrix.rows, matrix.rows));
  least_ = solver.info() == Eigen::Success ? solver.eigenvalues()[nullity] : NAN;
  largest_ = solver.eigenvalues()[matrix.rows - 1];
  const ExtendedVector level(objective.size());
  for (Index k = nullity; k < matrix.rows; ++k) {
    eigenvalues_[first + k] = solver.eigenvalues()[k];
    const std::span<const double> vector(solver.eigenvectors().col(k).data(), matrix.rows);
    std::ranges::copy(system.in_basis(vector, level), directions_.column(first + k).begin());
  }
}

DenseMatrix Spectrum::factors(std::span<const double> lambdas) const {
  DenseMatrix factors(directions_.columns, std::ssize(lambdas));
  for (Index k = 0; k < factors.columns; ++k) {
    for (Index j = 0; j < factors.rows; ++j)
      factors[j, k] = std::isnan(eigenvalues_[j]) ? 1 : 1 / (eigenvalues_[j] + shift(lambdas[k]));
  }
  return factors;
}

bool Spectrum::resolves(double lambda) const {
  constexpr double kMaxCondition = 5e6;
  return (least_ + shift(lambda)) * kMaxCondition > largest_;
}

TargetMoments moments_of(Dataset& rows, const Basis& basis, std::span<const BatchFit> targets) {
  const Batch batch{basis, {}, targets};
  BatchSums sums = rows.evaluate_batch(batch);
  for (Index k = 0; k < batch.size(); ++k) {
    if (rows.verifier().samples_next(4 * batch.size())) rows.spot_check(batch, sums, k);
  }
  for (double& entry : sums.gradients) entry = -entry;
  return {{basis.size(), batch.size(), std::move(sums.gradients)}, std::move(sums.totals)};
}

}  // namespace talweg
