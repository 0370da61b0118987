#include "core/solve/directions/dual_point.hpp"

#include "core/solve/directions/dense_factor.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {

void DualProjection::factorise(SlopeHessian& hessian, std::vector<Index> terms) {
  terms_ = std::move(terms);
  Vector matrix;
  matrix.reserve(terms_.size() * terms_.size());
  for (const Index j : terms_) {
    const double* column = hessian.column(j);
    Vector product;
    if (column == nullptr) {
      product.resize(hessian.size());
      product[j] = 1;
      product = hessian.times(product);
      column = product.data();
    }
    for (const Index i : terms_) matrix.push_back(column[i]);
  }
  factor_ = dense_factor(std::move(matrix), std::ssize(terms_), threads_);
}

bool DualProjection::apply(SlopeHessian& hessian, std::span<const TermPenalty> penalties,
                           SeparablePoint& point) {
  // A projection can turn the slope of a term that a bound only just holds.
  constexpr int kMaxRounds = 4;
  const Index size = hessian.size();
  std::vector<bool> free(size);
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<Index> terms;
    bool grown = false;
    for (Index j = 0; j < size; ++j) {
      const TermPenalty& own = penalties[j];
      const double slope = -point.slope[j];
      if (own.absent() && !free[j] &&
          (!own.pinned(point.position[j]) || own.nearest_slope(point.position[j], slope) != slope))
        free[j] = grown = true;
      if (free[j]) terms.push_back(j);
    }
    if (!grown) return true;
    Vector solution;
    solution.reserve(terms.size());
    for (const Index j : terms) solution.push_back(-point.slope[j]);
    if (hessian.iterative) {
      terms_ = std::move(terms);
      if (!hessian.solve(terms_, Vector(terms_.size()), solution)) return false;
    } else {
      if (terms != terms_) factorise(hessian, std::move(terms));
      if (!factor_ || !(factor_->condition() <= max_condition_)) {
        factor_.reset();
        return false;
      }
      solution = to_double(factor_->solve(to_extended(solution)));
    }
    Vector move(size);
    for (std::size_t k = 0; k < terms_.size(); ++k) move[terms_[k]] = solution[k];
    add_scaled(point.movement.data(), 1, move.data(), size);
    add_scaled(point.slope.data(), 1, hessian.times(move).data(), size);
    for (const Index j : terms_) point.slope[j] = 0;
  }
  return false;
}

}  // namespace talweg
