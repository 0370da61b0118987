#include "core/solve/directions/kept_factor.hpp"

#include <algorithm>

#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Of a matrix with a unit diagonal.
constexpr double kMinSquaredPivot = 1e-9;
/// A factorisation of n terms takes as long as n over this many products with the matrix.
constexpr Index kTermsPerProduct = 40;

}  // namespace

double KeptFactor::condition() const {
  double least = 1;
  for (Index j = 0; j < size(); ++j) least = std::min(least, upper_[j * stride_ + j]);
  return 1 / (least * least);
}

bool KeptFactor::factorise(const SlopeHessian& hessian, std::span<const Index> active,
                           const Vector& shift) {
  const Index count = std::ssize(active);
  Vector matrix(count * count);
  shifts_.clear();
  for (Index j = 0; j < count; ++j) {
    const double* from = hessian.column(active[j]);
    for (Index i = 0; i <= j; ++i) matrix[j * count + i] = from[active[i]];
    matrix[j * count + j] += shifts_.emplace_back(shift[active[j]]);
  }
  terms_.assign_range(active);
  extra_products_ = 0;
  stride_ = std::min(hessian.size(), 2 * count + 64);
  upper_.resize(stride_ * stride_);
  const bool definite = cholesky(matrix, count, threads_);
  for (Index j = 0; j < count; ++j) std::copy_n(&matrix[j * count], j + 1, column(j));
  if (definite && condition() * kMinSquaredPivot < 1) return true;
  stride_ = 0;
  return false;
}

/// x ← R⁻ᵀ x
void KeptFactor::substitute_forward(double* x, Index count) {
  for (Index j = 0; j < count; ++j) x[j] = (x[j] - dot(column(j), x, j)) / column(j)[j];
}

bool KeptFactor::append(const SlopeHessian& hessian, Index term, double shift) {
  const Index count = size();
  double* to = column(count);
  for (Index i = 0; i < count; ++i) to[i] = hessian.column(term)[terms_[i]];
  substitute_forward(to, count);
  const double square = 1 + shift - dot(to, to, count);
  if (!(square > kMinSquaredPivot)) return false;
  to[count] = std::sqrt(square);
  terms_.push_back(term);
  shifts_.push_back(shift);
  return true;
}

/// The later columns move left, and Givens rotations make them triangular again.
void KeptFactor::remove(Index place) {
  std::vector<std::pair<double, double>> rotations;
  for (Index j = place; j + 1 < size(); ++j) {
    double* to = column(j);
    std::copy_n(column(j + 1), j + 2, to);
    for (Index i = place; i < j; ++i) {
      const auto [cosine, sine] = rotations[i - place];
      std::tie(to[i], to[i + 1]) =
          std::pair(cosine * to[i] + sine * to[i + 1], cosine * to[i + 1] - sine * to[i]);
    }
    const double length = std::hypot(to[j], to[j + 1]);
    rotations.emplace_back(to[j] / length, to[j + 1] / length);
    to[j] = length;
  }
  terms_.erase(terms_.begin() + place);
  shifts_.erase(shifts_.begin() + place);
}

/// Returns false if a new factor costs less, or is needed.
bool KeptFactor::update(const SlopeHessian& hessian, std::span<const Index> active,
                        const Vector& shift) {
  const Index count = std::ssize(active);
  if (count > stride_ || extra_products_ > 2 + count / kTermsPerProduct) return false;
  std::vector<bool> wanted(hessian.size());
  for (const Index term : active) wanted[term] = true;
  const Index kept = std::ranges::count_if(terms_, [&](Index term) { return wanted[term]; });
  if (count + size() - 2 * kept > 4 + count / 8) return false;
  for (Index place = size() - 1; place >= 0; --place) {
    if (!wanted[terms_[place]]) remove(place);
  }
  for (const Index term : terms_) wanted[term] = false;
  return std::ranges::all_of(
      active, [&](Index term) { return !wanted[term] || append(hessian, term, shift[term]); });
}

Vector KeptFactor::apply_inverse(const Vector& right) {
  Vector x(size());
  for (Index k = 0; k < size(); ++k) x[k] = right[terms_[k]];
  substitute_forward(x.data(), size());
  Vector spread(right.size());
  for (Index j = size() - 1; j >= 0; --j) {
    spread[terms_[j]] = x[j] / column(j)[j];
    add_scaled(x.data(), -spread[terms_[j]], column(j), j);
  }
  return spread;
}

bool KeptFactor::solve(SlopeHessian& hessian, std::span<const Index> active, const Vector& shift,
                       const Vector& right, double tolerance, Vector& x, Vector& hessian_times_x) {
  constexpr int kMaxIterations = 12;
  if (!update(hessian, active, shift) && !factorise(hessian, active, shift)) return false;
  const Index all = hessian.size();
  // Scaling a term by how its diagonal has changed keeps the factor good where a penalty is steep.
  Vector scales(all);
  bool exact = true;
  for (Index k = 0; k < size(); ++k) {
    scales[terms_[k]] = std::sqrt((1 + shifts_[k]) / (1 + shift[terms_[k]]));
    exact = exact && shifts_[k] == shift[terms_[k]];
  }
  const auto scaled = [&](Vector vector) {
    for (Index j = 0; j < all; ++j) vector[j] *= scales[j];
    return vector;
  };

  x.assign(all, 0);
  hessian_times_x.assign(all, 0);
  Vector residual = right;
  Vector direction(all);
  double first = 0;
  double last = HUGE_VAL;
  for (int iteration = 0; iteration < (exact ? 1 : kMaxIterations); ++iteration) {
    const Vector steered = scaled(apply_inverse(scaled(residual)));
    const double squares = dot(residual.data(), steered.data(), all);
    if (iteration == 0) first = squares;
    if (!(squares > tolerance * tolerance * first)) break;
    for (Index j = 0; j < all; ++j) direction[j] = steered[j] + squares / last * direction[j];
    last = squares;
    Vector product = hessian.times(direction);
    double curvature = dot(direction.data(), product.data(), all);
    for (const Index j : active) curvature += shift[j] * direction[j] * direction[j];
    const double length = squares / curvature;
    add_scaled(x.data(), length, direction.data(), all);
    add_scaled(hessian_times_x.data(), length, product.data(), all);
    for (const Index j : active) residual[j] -= length * (product[j] + shift[j] * direction[j]);
    extra_products_ += iteration > 1 ? 1 : 0;
  }
  return true;
}

}  // namespace talweg
