#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include <utility>
#include "core/base/option.hpp"
#include "core/base/rounding.hpp"
#include "core/solve/directions/clear_dependence.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/direction.hpp"
#include "core/solve/directions/least_norm.hpp"
#include "talweg/backend/banded_gram.hpp"

namespace talweg {
namespace {

class CholeskySolver final : public DirectionSolver {
 public:
  /// Turns `gram` from the basis's Gram matrix into the objective's Hessian.
  template <class Number>
  CholeskySolver(const Objective& objective, std::vector<Number>& gram)
      : objective_(objective), problem_(objective.problem), ridge_(objective.size()) {
    const Index size = objective.size();
    gram = objective.coordinates.solver_gram(std::move(gram));
    norms.resize(size);
    rank = size;
    for (Index j = 0; j < size; ++j) {
      const TermStatistics& term = objective.terms[j];
      if (term.fixed ||
          (term.constant && (problem_.penalty.active() || objective.basis.linear()))) {
        for (Index i = 0; i < size; ++i) gram[i * size + j] = gram[j * size + i] = Number{};
        undetermined.push_back(j);
        --rank;
        continue;
      }
      norms[j] = std::sqrt(to_double(gram[j * size + j]));
      if (!problem_.penalty.active()) continue;
      ridge_[j] = objective.ridge(j);
      gram[j * size + j] += Number{ridge_[j]};
    }
    if (problem_.multinomial() && problem_.penalty.active()) hold_sums_over_labels(gram);
  }

  /// Returns false if the matrix is too ill-conditioned, or too near singular to tell.
  bool factorise(std::vector<double> hessian, double max_condition) {
    std::unique_ptr<Factor> factor = dense_factor(std::move(hessian), objective_.size(), problem_);
    if (!factor || !(factor->condition() <= max_condition) || rank_in_doubt(*factor)) return false;
    set_factor(std::move(factor));
    return true;
  }

  /// Returns false unless some terms clearly repeat others.
  bool factorise_dependent(const std::vector<double>& hessian) {
    std::optional<Dependence> found =
        find_clear_dependence(objective_, hessian, negligible_distances());
    if (!found || rank_in_doubt(*found->factor)) return false;
    set_null_space(found->null_vectors);
    set_factor(std::move(found->factor));
    return true;
  }

  /// At any rank.
  void factorise_extended(ExtendedVector hessian) {
    auto factor =
        std::make_unique<PivotedFactor>(std::move(hessian), negligible_distances(),
                                        objective_.basis.first_slope(), problem_.threads());
    if (factor->rank() < rank) {
      if (!objective_.coordinates.trivial() && !problem_.design.terms.linear()) {
        throw InputError(
            fmt::format("{} is too small to be told from 0 for these terms; raise it, or use 0",
                        Option::lambda));
      }
      set_null_space(factor->null_vectors());
    }
    set_factor(std::move(factor));
  }

  Step solve(const Iterate& iterate) override {
    // δ = −H⁻¹ g, and J − J* = gᵀ H⁻¹ g / 2.
    ExtendedVector downhill = objective_.coordinates.solver_gradient(iterate.sums.gradient);
    for (std::size_t j = 0; j < downhill.size(); ++j)
      downhill[j] = -(downhill[j] + iterate.coefficients[j] * ridge_[j]);
    Step step{factor_->solve(downhill)};
    step.gap = std::abs(dot(downhill, step.change).hi) / 2;
    if (least_norm_) least_norm_->apply(step.change);
    return step;
  }

  const Factor* gram_factor() const override { return factor_.get(); }

 private:
  void set_factor(std::unique_ptr<Factor> factor) {
    factor_ = std::move(factor);
    condition = factor_->condition();
  }

  /// Only the penalty resists a change of one term's slopes by the same amount for every label, and
  /// it may be too faint for the arithmetic. Their sum starts at its best, 0, so curvature there
  /// changes no step.
  template <class Number>
  void hold_sums_over_labels(std::vector<Number>& hessian) const {
    const Index size = objective_.size();
    const Basis& terms = problem_.design.terms;
    for (Index term = terms.first_slope(); term < terms.size(); ++term) {
      if (problem_.penalty.spares(term)) continue;
      std::vector<Index> slopes;
      double least = HUGE_VAL;
      for (Index j = term; j < size; j += terms.size()) {
        if (std::ranges::binary_search(undetermined, j)) continue;
        slopes.push_back(j);
        least = std::min(least, to_double(hessian[j * size + j]));
      }
      for (const auto [i, j] : std::views::cartesian_product(slopes, slopes))
        hessian[j * size + i] += Number{least / static_cast<double>(slopes.size())};
    }
  }

  /// A term this close to the others depends on them.
  std::vector<double> negligible_distances() const {
    std::vector<double> distances = norms;
    for (Index j = 0; j < objective_.size(); ++j) {
      // A penalty settles what the data do not, so only the arithmetic's own limit applies.
      distances[j] *= problem_.penalty.active()
                          ? 16 * std::sqrt(static_cast<double>(objective_.size())) * kEpsilon
                          : problem_.rounding_share(objective_.terms[j].offset);
    }
    return distances;
  }

  /// The data's rounding could make some more of the terms dependent.
  bool rank_in_doubt(const Factor& factor) const {
    if (problem_.penalty.active()) return false;
    double offset = 1;
    for (Index j = 0; j < objective_.size(); ++j) {
      if (std::ranges::binary_search(undetermined, j)) continue;
      offset = std::max(offset, norms[j] == 0 ? HUGE_VAL : objective_.terms[j].offset);
    }
    return 2 * problem_.rounding_share(offset) * std::sqrt(factor.condition()) > 1;
  }

  /// Makes every step the one with the least ‖sβ‖, and notes which terms that concerns.
  void set_null_space(const std::vector<ExtendedVector>& null_vectors) {
    const auto standardised = [&objective = objective_](const ExtendedVector& vector) {
      ExtendedVector coefficients = objective.coordinates.in_monomials(vector);
      for (std::size_t j = 0; j < coefficients.size(); ++j)
        coefficients[j] = coefficients[j] * objective.terms[j].scale;
      return coefficients;
    };
    std::vector<ExtendedVector> free_directions;
    for (const ExtendedVector& vector : null_vectors) {
      const auto pinned = [&](Index j) { return vector[j].hi != 0; };
      if (std::ranges::none_of(undetermined, pinned)) free_directions.push_back(vector);
    }
    rank -= std::ssize(free_directions);
    least_norm_.emplace(free_directions, standardised);
    for (const ExtendedVector& vector : free_directions) note_undetermined(vector);
    std::ranges::sort(undetermined);
    undetermined.erase(std::unique(undetermined.begin(), undetermined.end()), undetermined.end());
    null_space = std::move(free_directions);
  }

  /// Notes the terms whose part in a null vector stands out from the data's rounding.
  void note_undetermined(const ExtendedVector& null_vector) {
    const ExtendedVector coefficients = objective_.coordinates.in_monomials(null_vector);
    const Index first = objective_.basis.first_slope();
    std::vector<double> shares(coefficients.size());
    double rounding = 0;
    double largest = 0;
    for (Index j = 0; j < std::ssize(shares); ++j) {
      double variation = 0;
      for (const auto& part : objective_.coordinates.monomials().column(j)) {
        if (part.row >= first || j < first) variation += std::abs(part.value.hi) * norms[part.row];
      }
      shares[j] = std::abs(coefficients[j].hi) * variation;
      rounding += std::abs(null_vector[j].hi) * norms[j] *
                  problem_.rounding_share(objective_.terms[j].offset);
      if (j >= first) largest = std::max(largest, shares[j]);
      if (norms[j] == 0 && null_vector[j].hi != 0) undetermined.push_back(j);
    }
    for (Index j = 0; j < std::ssize(shares); ++j) {
      if (shares[j] > std::clamp(rounding, 1e-15 * largest, 0.1 * largest))
        undetermined.push_back(j);
    }
  }

  const Objective& objective_;
  const Problem& problem_;
  std::vector<double> ridge_;
  std::unique_ptr<Factor> factor_;
  std::optional<LeastNorm> least_norm_;
};

}  // namespace

std::unique_ptr<DirectionSolver> cholesky_solver(const Objective& objective, const Plan& plan,
                                                 Sums& sums) {
  if (ExtendedVector gram = std::exchange(sums.extended_gram, {}); !gram.empty()) {
    auto solver = std::make_unique<CholeskySolver>(objective, gram);
    solver->factorise_extended(std::move(gram));
    return solver;
  }
  std::vector<double> gram = std::exchange(sums.gram, {});
  auto solver = std::make_unique<CholeskySolver>(objective, gram);
  double limit = max_condition(objective.problem, plan);
  // A banded matrix serves standard errors only where it is sure to leave them eight digits.
  if (plan.hessian == Arithmetic::float32 && objective.basis.chain() &&
      objective.problem.family.quadratic && objective.problem.wants_inference())
    limit = std::min(limit, 2e-8 / banded_gram_error(objective.basis, gram));
  const bool factorised = confirms_dependence(objective.problem, plan)
                              ? solver->factorise(gram, limit) || solver->factorise_dependent(gram)
                              : solver->factorise(std::move(gram), limit);
  return factorised ? std::move(solver) : nullptr;
}

}  // namespace talweg
