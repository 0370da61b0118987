#include <algorithm>
#include <numeric>

#include "core/base/memory.hpp"
#include "core/dataset/margins.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/row_curvatures.hpp"
#include "core/solve/directions/slope_hessian.hpp"
#include "core/solve/directions/standardised_blocks.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// H = Zᵀ Z. The backends see Zᵀ, with a row for each term.
class FactoredHessian final : public SlopeHessian {
 public:
  FactoredHessian(const Problem& problem, const Frame& frame, const Vector& curvatures)
      : problem_(problem), rows_(std::ssize(curvatures)), by_row_(plain_columns(rows_)) {
    terms = varying_terms(frame);
    require_memory(8.0 * static_cast<double>(rows_ * size()), "the expanded terms");
    factor_ = large_vector<double>(rows_ * size());
    norms.resize(size());
    means.resize(size());
    const bool intercept = frame.basis.intercept();
    if (intercept) intercept_curvature = std::accumulate(curvatures.begin(), curvatures.end(), 0.0);
    Vector roots(rows_);
    std::ranges::transform(curvatures, roots.begin(),
                           [](double curvature) { return std::sqrt(curvature); });
#pragma omp parallel for schedule(static, 64) \
    num_threads(problem.host().threads()) if (rows_ * size() > 50'000)
    for (Index k = 0; k < size(); ++k) {
      double* z = &factor_[k * rows_];
      write_monomial(problem, frame.coordinates, terms[k], z);
      const double constant = intercept ? frame.coordinates.constant_part(terms[k]) : 0;
      for (Index i = 0; i < rows_; ++i) z[i] = roots[i] > 0 ? z[i] - constant : 0;
      means[k] = intercept ? std::transform_reduce(z, z + rows_, curvatures.data(), 0.0) /
                                 intercept_curvature
                           : 0;
      for (Index i = 0; i < rows_; ++i) z[i] = (z[i] - means[k]) * roots[i];
      norms[k] = std::sqrt(std::max(std::transform_reduce(z, z + rows_, z, 0.0), 1e-300));
      const double inverse = 1 / norms[k];
      for (Index i = 0; i < rows_; ++i) z[i] *= inverse;
    }
  }

  Vector times(const Vector& vector) override { return transposed_times(factor_times(vector)); }

  /// (D + Zᵀ Z)⁻¹ = D⁻¹ − D⁻¹ Zᵀ (I + Z D⁻¹ Zᵀ)⁻¹ Z D⁻¹
  std::optional<double> solve(std::span<const Index> active, const Vector& shift,
                              Vector& right) override {
    Vector inverse(size());
    Vector scaled(size());
    for (std::size_t k = 0; k < active.size(); ++k) {
      inverse[active[k]] = 1 / shift[k];
      scaled[active[k]] = right[k] / shift[k];
    }
    const Factor* factor = factor_for(active, shift, [&] {
      Vector kernel = kernel_for(inverse);
      for (Index i = 0; i < rows_; ++i) kernel[i * rows_ + i] += 1;
      return dense_factor(problem_.host(), std::move(kernel), rows_);
    });
    if (!factor) return std::nullopt;
    const Vector back =
        transposed_times(to_double(factor->solve(to_extended(factor_times(scaled)))));
    for (std::size_t k = 0; k < active.size(); ++k)
      right[k] = (right[k] - back[active[k]]) / shift[k];
    return factor->condition();
  }

 private:
  MatrixView transposed() const { return MatrixView::by_rows(factor_.data(), size(), rows_); }

  /// Z v is the gradient at zero of a fit to −v.
  Vector factor_times(Vector vector) const {
    for (double& entry : vector) entry = -entry;
    return to_double(problem_.host()
                         .audit({transposed(), vector}, by_row_, {}, ExtendedVector(rows_),
                                Arithmetic::float64, {})
                         .gradient);
  }

  Vector transposed_times(const Vector& vector) const {
    return margins_of(problem_.host(), {transposed()}, by_row_, to_extended(vector));
  }

  /// Z diag(weights) Zᵀ. Along a ridge path the weights only change in proportion.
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
    kernel_weights_ = weights;
    return kernel_ = problem_.executor.run([&](Backend& backend) {
      return backend.load({transposed(), {}, weights}, by_row_, {})
          ->evaluate(Vector(rows_), Gram::full)
          .gram;
    });
  }

  const Problem& problem_;
  Index rows_;
  Basis by_row_;
  Vector factor_;
  Vector kernel_;
  Vector kernel_weights_;
};

}  // namespace

std::unique_ptr<SlopeHessian> factored_hessian(const Problem& problem, const Frame& frame,
                                               LossFunction loss, const ExtendedVector& state) {
  Vector margins =
      margins_of(problem.host(), problem.rows(), frame.basis, frame.coordinates.weights(state));
  return std::make_unique<FactoredHessian>(
      problem, frame, row_curvatures(problem.rows(), frame.basis, loss, std::move(margins)));
}

}  // namespace talweg
