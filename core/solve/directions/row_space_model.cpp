#include "core/solve/directions/row_space_model.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/least_norm.hpp"
#include "core/solve/directions/pivoted_factor.hpp"
#include "core/solve/directions/standardised_blocks.hpp"

namespace talweg {
namespace {

// With Z the standardised terms times √w, and u = sβ, the optimum is u = Zᵀα, where
// (Z Zᵀ + ρ I) α is the centred target times √w. That u also has the least norm when ρ = 0.
class RowSpaceModel final : public LocalModel {
 public:
  RowSpaceModel(const Problem& problem, Frame& frame)
      : problem_(problem),
        frame_(frame),
        rows_(problem.rows().columns.rows),
        ridge_(problem.penalty.lambda * problem.divisor()),
        roots_(rows_, 1.0),
        dual_(rows_) {
    std::ranges::transform(problem.rows().weights, roots_.begin(),
                           [](double weight) { return std::sqrt(weight); });
  }

  bool factorise(Gram kind, double most_condition) {
    std::vector<double> kernel = problem_.executor.run([&](Backend& backend) {
      return sum_blocks<double>([&](const RowBlock& block, const Basis& basis) {
        return backend.load(block, basis, {})->evaluate(std::vector<double>(rows_), kind).gram;
      });
    });
    for (Index i = 0; i < rows_; ++i) kernel[i * rows_ + i] += ridge_;
    factor_ = dense_factor(problem_.host(), std::move(kernel), rows_);
    if (!factor_) return false;
    condition = factor_->condition();
    rank = problem_.used_rows;
    const double noise =
        problem_.rank_tolerance() * std::sqrt(noise_squares_ / trace_ * problem_.total_weight);
    return condition <= most_condition && (ridge_ > 0 || 2 * noise * std::sqrt(condition) <= 1);
  }

  void factorise_extended() {
    HostBackend& host = problem_.host();
    ExtendedVector kernel =
        sum_blocks<DoubleDouble>([&](const RowBlock& block, const Basis& basis) {
          return host.extended_gram(block, basis);
        });
    std::vector<double> negligible(rows_);
    for (Index i = 0; i < rows_; ++i) {
      negligible[i] = problem_.rank_tolerance() * roots_[i] * std::sqrt(noise_squares_);
    }
    auto factor = std::make_unique<PivotedFactor>(host, kernel, negligible, 0);
    rank = factor->rank();
    // What no combination of the terms can fit is kept out of α, where it would be huge.
    range_.emplace(host, factor->null_vectors(),
                   [](const ExtendedVector& vector) { return vector; });
    if (ridge_ > 0) {
      for (Index i = 0; i < rows_; ++i) kernel[i * rows_ + i] += to_extended(ridge_);
      factor = std::make_unique<PivotedFactor>(host, std::move(kernel), negligible, 0);
    }
    condition = factor->condition();
    factor_ = std::move(factor);
  }

  bool wants_residuals() const override { return true; }

  Proposal propose(const Pass& pass, const ExtendedVector& state) override {
    const double mean_residual =
        frame_.basis.intercept() ? pass.audit.gradient[0].hi / problem_.total_weight : 0;
    ExtendedVector excess(rows_);
    for (Index i = 0; i < rows_; ++i) {
      if (roots_[i] == 0) continue;
      excess[i] = -(two_product(roots_[i], pass.residuals[i] - mean_residual) + dual_[i] * ridge_);
    }
    if (range_) range_->apply(excess);
    const ExtendedVector dual_step = factor_->solve(excess);
    problem_.host().add_scaled(dual_.data(), to_extended(1.0), dual_step.data(), rows_);

    Proposal proposal{slope_step(dual_step)};
    proposal.gap = (problem_.host().dot(excess.data(), excess.data(), rows_).hi +
                    problem_.total_weight * mean_residual * mean_residual) /
                   2;
    double mean_change = 0;
    for (Index j = frame_.basis.first_slope(); j < problem_.size(); ++j) {
      const double standardised = state[j].hi * frame_.statistics.terms[j].scale;
      proposal.penalty += ridge_ * standardised * standardised / 2;
      mean_change += frame_.statistics.terms[j].mean * proposal.step[j].hi;
    }
    if (frame_.basis.intercept()) proposal.step[0] = to_extended(-mean_residual - mean_change);
    return proposal;
  }

 private:
  /// Z Zᵀ, made definite along √w, which centring takes out of its range.
  template <class Number, class GramOf>
  std::vector<Number> sum_blocks(GramOf gram_of) {
    const Basis basis = plain_columns(rows_);
    std::vector<Number> kernel(rows_ * rows_);
    for_each_standardised_block(problem_, frame_, [&](const RowBlock& block) {
      const std::vector<Number> part = gram_of(block, basis);
      for (std::size_t k = 0; k < kernel.size(); ++k) kernel[k] += part[k];
    });
    describe_terms();
    trace_ = 0;
    for (Index i = 0; i < rows_; ++i) trace_ += to_double(kernel[i * rows_ + i]);
    if (!frame_.basis.intercept()) return kernel;
    const double share = trace_ / static_cast<double>(problem_.used_rows) / problem_.total_weight;
    for (Index j = 0; j < rows_; ++j) {
      const Number along = Number{roots_[j]} * share;
      for (Index i = 0; i < rows_; ++i) kernel[j * rows_ + i] += along * roots_[i];
    }
    return kernel;
  }

  void describe_terms() {
    const double root_weight = std::sqrt(problem_.total_weight);
    norms.assign(problem_.size(), root_weight);
    noise_squares_ = 0;
    for (Index j = frame_.basis.first_slope(); j < problem_.size(); ++j) {
      const TermStatistics::Entry& term = frame_.statistics.terms[j];
      if (problem_.options.standardize) norms[j] *= term.scale;
      noise_squares_ += term.noise * term.noise;
    }
  }

  /// The slopes of Zᵀ × dual_step. It is the gradient at zero of a fit to −dual_step / √w.
  ExtendedVector slope_step(const ExtendedVector& dual_step) const {
    std::vector<double> target(rows_);
    for (Index i = 0; i < rows_; ++i) target[i] = roots_[i] > 0 ? -dual_step[i].hi / roots_[i] : 0;
    const Basis basis{frame_.basis.terms};
    const Arithmetic arithmetic = range_ ? Arithmetic::double_double : Arithmetic::float64;
    ExtendedVector step = frame_.coordinates.state_gradient(
        problem_.host()
            .audit({problem_.rows().columns, target, problem_.rows().weights}, basis, {},
                   ExtendedVector(problem_.size()), arithmetic, {})
            .gradient);
    const DoubleDouble total = frame_.basis.intercept() ? step[0] : DoubleDouble{};
    for (Index j = frame_.basis.first_slope(); j < problem_.size(); ++j) {
      const TermStatistics::Entry& term = frame_.statistics.terms[j];
      step[j] = to_extended(
          term.constant ? 0 : (step[j] - total * term.mean).hi / term.scale / term.scale);
    }
    return step;
  }

  const Problem& problem_;
  Frame& frame_;
  Index rows_;
  double ridge_;
  std::vector<double> roots_;
  ExtendedVector dual_;

  double noise_squares_ = 0;
  double trace_ = 0;
  std::unique_ptr<Factor> factor_;
  std::optional<LeastNorm> range_;
};

}  // namespace

std::unique_ptr<LocalModel> row_space_model(const Problem& problem, Frame& frame, Gram kind,
                                            double most_condition) {
  auto model = std::make_unique<RowSpaceModel>(problem, frame);
  if (kind == Gram::none) {
    model->factorise_extended();
  } else if (!model->factorise(kind, most_condition)) {
    return nullptr;
  }
  return model;
}

}  // namespace talweg
