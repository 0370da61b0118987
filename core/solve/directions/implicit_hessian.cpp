#include <algorithm>

#include "core/solve/directions/conjugate_gradients.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/slope_hessian.hpp"

namespace talweg {
namespace {

/// H = Zᵀ Z, with Z the centred and scaled terms times the root of each row's curvature.
class ImplicitHessian final : public SlopeHessian {
 public:
  ImplicitHessian(const Objective& objective, const Iterate& iterate)
      : objective_(objective),
        data_(objective.problem.data),
        point_({objective.basis, iterate.in_basis, objective.loss}) {
    terms = objective.varying_terms();
    iterative = objective.problem.skips_gram();
    if (iterative && objective.coordinates.trivial() &&
        !(objective.problem.family.quadratic && objective.basis.linear())) {
      scale_by_moments(data_.evaluate(point_.view(), {SecondOrder::moments}));
      return;
    }
    const bool intercept = objective.basis.intercept();
    double curvature = objective.problem.total_weight;
    ExtendedVector sums;
    if (!objective.problem.family.quadratic) {
      ExtendedVector first(objective.size());
      first[0].hi = intercept ? 1 : 0;
      Sums product = data_.hessian_product(point_.view(), first);
      curvature = product.totals.weight;
      sums = objective.coordinates.solver_gradient(std::move(product.gradient));
    }
    if (intercept) intercept_curvature = curvature;
    for (const Index j : terms) {
      means.push_back(sums.empty() ? objective.terms[j].mean : sums[j].hi / curvature);
      // The rows' curvatures count as equal here, which is near enough for a scale.
      norms.push_back(std::max(objective.terms[j].sd * std::sqrt(curvature), 1e-150));
    }
  }

  Vector times(const Vector& vector) override {
    return centred(data_.hessian_product(point_.view(), in_basis(vector)).gradient);
  }

  /// (D + Zᵀ Z)⁻¹ = D⁻¹ − D⁻¹ Zᵀ (I + Z D⁻¹ Zᵀ)⁻¹ Z D⁻¹
  std::optional<double> solve(std::span<const Index> active, const Vector& shift,
                              Vector& right) override {
    if (iterative) return solve_by_products(active, shift, right);
    if (roots_.empty()) fetch_row_factors();
    const Index rows = std::ssize(roots_);
    Vector inverse(size());
    Vector scaled(size());
    for (std::size_t k = 0; k < active.size(); ++k) {
      inverse[active[k]] = 1 / shift[k];
      scaled[active[k]] = right[k] / shift[k];
    }
    const Factor* factor = factor_for(active, shift, [&] {
      Vector kernel = kernel_for(inverse);
      for (Index j = 0; j < rows; ++j) {
        for (Index i = 0; i < rows; ++i) kernel[j * rows + i] *= roots_[i] * roots_[j];
        kernel[j * rows + j] += 1;
      }
      return dense_factor(std::move(kernel), rows, objective_.problem);
    });
    if (!factor) return std::nullopt;

    const Basis& basis = objective_.basis;
    Vector by_row = data_.margins({basis, in_basis(scaled), {}, Arithmetic::float64, true});
    for (Index i = 0; i < rows; ++i) by_row[i] = roots_[i] > 0 ? by_row[i] * roots_[i] : 0;
    by_row = to_double(factor->solve(to_extended(by_row)));
    for (Index i = 0; i < rows; ++i) by_row[i] *= roots_[i] > 0 ? roots_[i] / weights_[i] : 0;
    const Vector back = centred(data_.transposed_product(basis, by_row, Arithmetic::float64));
    for (std::size_t k = 0; k < active.size(); ++k)
      right[k] = (right[k] - back[active[k]]) / shift[k];
    return factor->condition();
  }

 private:
  /// A rare term's few rows can have any curvature, so its scale must be its own.
  void scale_by_moments(const Sums& moments) {
    if (objective_.basis.intercept()) intercept_curvature = moments.term_sums[0].hi;
    means.reserve(terms.size());
    norms.reserve(terms.size());
    for (const Index j : terms) {
      const double sum = moments.term_sums[j].hi;
      const double squares = moments.term_squares[j].hi;
      means.push_back(intercept_curvature > 0 ? sum / intercept_curvature : 0);
      norms.push_back(std::sqrt(std::max({squares - sum * means.back(), 1e-12 * squares, 1e-300})));
    }
  }

  std::optional<double> solve_by_products(std::span<const Index> active, const Vector& shift,
                                          Vector& right) {
    using Array = Eigen::ArrayXd;
    const Index count = std::ssize(active);
    const Array shifts = Array::Map(shift.data(), count);
    const auto active_product = [&](const Array& part) {
      Vector whole(size());
      for (Index k = 0; k < count; ++k) whole[active[k]] = part[k];
      whole = times(whole);
      Array product(count);
      for (Index k = 0; k < count; ++k) product[k] = whole[active[k]];
      return product;
    };
    ShiftedSystem system{active_product, shifts};
    Array solution = Array::Zero(count);
    Array residual = Array::Map(right.data(), count);
    const double rounding = kEpsilon * kEpsilon * objective_.problem.total_weight;
    if (!system.iterate(objective_.problem, solution, residual,
                        std::max(1e-6 * system.squares(residual), rounding)))
      return std::nullopt;
    right.assign(solution.begin(), solution.end());
    return system.longest_step;
  }

  /// The basis's coefficients for some slopes, with the intercept at its best.
  ExtendedVector in_basis(const Vector& slopes) const {
    ExtendedVector coefficients(objective_.size());
    double intercept = 0;
    for (Index k = 0; k < size(); ++k) {
      coefficients[terms[k]].hi = slopes[k] / norms[k];
      intercept -= means[k] * coefficients[terms[k]].hi;
    }
    if (objective_.basis.intercept()) coefficients[0].hi = intercept;
    return objective_.coordinates.in_basis(coefficients);
  }

  Vector centred(ExtendedVector by_basis_term) const {
    return slope(objective_.coordinates.solver_gradient(std::move(by_basis_term)));
  }

  void fetch_row_factors() {
    weights_ = data_.curvatures({objective_.basis, {}, {}});
    roots_ = objective_.problem.family.quadratic ? weights_ : data_.curvatures(point_.view());
    for (double& root : roots_) root = std::sqrt(root);
  }

  /// Z diag(weights) Zᵀ, without the rows' curvatures. Along a ridge path the weights only change
  /// in proportion.
  Vector kernel_for(const Vector& weights) {
    const double ratio = kernel_weights_.empty() ? NAN : weights[0] / kernel_weights_[0];
    const auto in_proportion = [&](double now, double before) {
      return std::abs(now - ratio * before) <= 1e-13 * now;
    };
    if (std::ranges::equal(weights, kernel_weights_, in_proportion)) {
      Vector kernel = kernel_;
      for (double& entry : kernel) entry *= ratio;
      return kernel;
    }
    Vector centres(objective_.size());
    Vector factors(objective_.size());
    for (Index k = 0; k < size(); ++k) {
      centres[terms[k]] = means[k];
      factors[terms[k]] = std::sqrt(weights[k]) / norms[k];
    }
    const StandardisedTerms standardised(objective_, std::move(centres), std::move(factors));
    kernel_weights_ = weights;
    return kernel_ =
               data_.kernel(standardised.basis, standardised.scaling, Arithmetic::float64).gram;
  }

  const Objective& objective_;
  Dataset& data_;
  SavedPoint point_;
  Vector weights_;
  Vector roots_;  ///< √(w ℓ″)
  Vector kernel_;
  Vector kernel_weights_;
};

}  // namespace

std::unique_ptr<SlopeHessian> implicit_hessian(const Objective& objective, const Iterate& iterate) {
  return std::make_unique<ImplicitHessian>(objective, iterate);
}

}  // namespace talweg
