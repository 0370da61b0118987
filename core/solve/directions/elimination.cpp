// Newton's step for a design with many levels, by block elimination:
//
//   ⎡ K  Eᵀ ⎤ border      Z = L⁻¹ E,  S = K − Eᵀ Z
//   ⎣ E  L  ⎦ levels      S δ = −(g − Zᵀ g_levels),  δ_levels = −L⁻¹ g_levels − Z δ

#include "core/solve/directions/elimination.hpp"

#include <utility>

#include "core/base/memory.hpp"
#include "core/formula/recipe.hpp"
#include "core/objective/level_terms.hpp"
#include "core/solve/directions/level_system.hpp"
#include "core/solve/directions/pivoted_factor.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// A term that keeps less of its norm than this, beside the levels and the other terms, depends on
/// them. Its square is some hundreds of times the rounding of S.
constexpr double kLevelDependence = 3e-6;

/// For an unpenalised border. A term that depends on others keeps a coefficient of 0.
class BorderSolver final : public DirectionSolver {
 public:
  /// `whole_norms` are those before the elimination.
  BorderSolver(const Vector& schur, Vector whole_norms, bool has_intercept, int threads)
      : factor_(to_extended(schur), negligible(whole_norms), has_intercept && schur[0] > 0 ? 1 : 0,
                threads) {
    norms = std::move(whole_norms);
    const Index size = factor_.size();
    rank = factor_.rank();
    double loss = 1;
    for (Index j = 0; j < size; ++j) {
      if (schur[j * size + j] > 0) loss = std::max(loss, norms[j] * norms[j] / schur[j * size + j]);
    }
    condition = std::max(factor_.condition(), loss);
    null_space = factor_.null_vectors();
    for (Index k = 0; k < std::ssize(null_space); ++k) {
      const Index own = factor_.dependent_term(k);
      for (Index j = 0; j < size; ++j) {
        if (j == own || std::abs(null_space[k][j].hi) * norms[j] > 1e-4 * norms[own])
          undetermined.push_back(j);
      }
    }
  }

  Step solve(const Iterate& iterate) override {
    ExtendedVector downhill(iterate.sums.gradient.size());
    add_scaled(downhill, -1, iterate.sums.gradient);
    Step step{factor_.solve(downhill)};
    step.gap = std::abs(dot(downhill, step.change).hi) / 2;
    return step;
  }

  const Factor* gram_factor() const override { return &factor_; }

 private:
  static Vector negligible(Vector whole_norms) {
    for (double& norm : whole_norms) norm *= kLevelDependence;
    return whole_norms;
  }

  PivotedFactor factor_;
};

class EliminationSolver final : public DirectionSolver {
 public:
  EliminationSolver(const Objective& objective, const Iterate& iterate, LevelTerms terms)
      : objective_(objective),
        problem_(objective.problem),
        width_(std::ssize(terms.border)),
        first_absorbed_(objective.size() - problem_.design.absorbed_terms),
        eliminated_{std::move(terms.border)},
        border_objective_(border_objective(problem_, objective, eliminated_.border)) {
    require_memory(32.0 * static_cast<double>(objective.size() * (width_ + 1)),
                   "the levels' products with the other terms");
    LevelGram gram = problem_.data.level_gram({objective.basis, iterate.in_basis, objective.loss},
                                              eliminated_.border);
    levels_ = std::make_unique<LevelSystem>(problem_, level_diagonal(gram), terms.in_largest_group,
                                            std::move(gram.pairs));
    fit_border_to_levels(gram.by_term);
    make_border_solver(schur_complement(gram.by_term));
    if (!problem_.penalty.active()) count_rank();
  }

  Step solve(const Iterate& iterate) override {
    const Index size = objective_.size();
    const std::vector<Index>& border = eliminated_.border;
    const ExtendedVector& gradient = iterate.sums.gradient;
    Vector downhill(size);
    Iterate reduced{.sums = {iterate.sums.totals}};
    Vector through_levels(width_);
    for (Index j = 0; j < size; ++j) {
      if (!is_level_[j]) continue;
      downhill[j] =
          -(gradient[j].hi + (ridged(j) ? objective_.ridge(j) * iterate.coefficients[j].hi : 0));
      for (Index k = 0; k < width_; ++k) through_levels[k] += level_fit(j, k) * downhill[j];
    }
    for (Index k = 0; k < width_; ++k) {
      reduced.coefficients.push_back(iterate.coefficients[border[k]]);
      reduced.sums.gradient.push_back(
          set_aside_[k] ? DoubleDouble{} : gradient[border[k]] + to_extended(through_levels[k]));
    }
    Step step = eliminated_.solver->solve(reduced);
    const ExtendedVector border_change = std::exchange(step.change, ExtendedVector(size));
    const Vector in_basis = to_double(border_objective_.coordinates.in_basis(border_change));

    Vector change = downhill;
    solved_ = solved_ && levels_->solve(change.data(), 1, 1, step_accuracy(iterate));
    step.gap += std::abs(dot(downhill.data(), change.data(), size)) / 2;
    for (Index j = 0; j < size; ++j) {
      for (Index k = 0; k < width_; ++k) change[j] -= level_fit(j, k) * in_basis[k];
      step.change[j].hi = change[j];
    }
    for (Index k = 0; k < width_; ++k) step.change[border[k]] = border_change[k];
    condition = eliminated_.solver->condition;
    step.slow = step.slow || !solved_;
    if (!solved_) step.gap = HUGE_VAL;
    return step;
  }

  const Elimination* elimination() const override { return &eliminated_; }

 private:
  bool absorbs() const { return first_absorbed_ < objective_.size(); }
  bool ridged(Index level) const { return problem_.penalty.active() && level < first_absorbed_; }
  double level_fit(Index term, Index k) const { return eliminated_.level_fits[term * width_ + k]; }

  LevelSystem::Accuracy step_accuracy(const Iterate& iterate) const {
    const RowTotals& totals = iterate.sums.totals;
    const bool quadratic = problem_.family.quadratic;
    const double rounding =
        4 * totals.absolute * (quadratic ? epsilon_of(iterate.arithmetic) : kEpsilon);
    return {quadratic ? 1e-12 : 1e-6, rounding * rounding / totals.weight};
  }

  /// It is 0 for the terms of the border.
  Vector level_diagonal(const LevelGram& gram) {
    Vector diagonal(objective_.size());
    norms.resize(diagonal.size());
    is_level_.assign(diagonal.size(), true);
    for (const Index j : eliminated_.border) is_level_[j] = false;
    for (Index j = 0; j < objective_.size(); ++j) {
      const double squares = gram.by_term[j * (width_ + 1) + width_];
      norms[j] = std::sqrt(squares);
      if (!is_level_[j]) continue;
      is_level_[j] = j >= first_absorbed_ || !objective_.terms[j].constant;
      if (is_level_[j]) diagonal[j] = squares + (ridged(j) ? objective_.ridge(j) : 0);
      if (!is_level_[j]) undetermined.push_back(j);
    }
    return diagonal;
  }

  /// An absorbed category has all its levels, so it spans the intercept, which then stays put.
  void fit_border_to_levels(const Vector& by_term) {
    const Index first = absorbs() ? 1 : 0;
    Vector& fits = eliminated_.level_fits = large_vector<double>(objective_.size() * width_);
    for (Index j = 0; j < objective_.size(); ++j) {
      for (Index k = first; k < width_ && is_level_[j]; ++k)
        fits[j * width_ + k] = by_term[j * (width_ + 1) + k];
    }
    solved_ = levels_->solve(fits.data() + first, width_, width_ - first, {1e-12});
  }

  /// With zeros for the terms that are constant, or that the levels span.
  Vector schur_complement(const Vector& by_term) {
    Vector schur(width_ * width_);
    for (Index j = 0; j < objective_.size(); ++j) {
      for (Index k = 0; k < width_ && is_level_[j]; ++k) {
        const double entry = by_term[j * (width_ + 1) + k];
        for (Index m = 0; m <= k && entry != 0; ++m)
          schur[k * width_ + m] -= entry * level_fit(j, m);
      }
    }
    for (Index k = 0; k < width_; ++k) {
      const Index j = eliminated_.border[k];
      for (Index m = 0; m <= k; ++m)
        schur[m * width_ + k] = schur[k * width_ + m] += by_term[j * (width_ + 1) + m];
      // A ridge on the levels leaves some of every term, however little.
      const double least =
          problem_.penalty.active() && !absorbs() ? 0 : kLevelDependence * norms[j];
      set_aside_.push_back((absorbs() && j == 0) || objective_.terms[j].constant ||
                           !(schur[k * width_ + k] > least * least));
    }
    for (Index k = 0; k < width_; ++k) {
      for (Index m = 0; m < width_ && set_aside_[k]; ++m)
        schur[k * width_ + m] = schur[m * width_ + k] = 0;
    }
    return schur;
  }

  void make_border_solver(Vector schur) {
    const bool intercept = border_objective_.basis.intercept();
    if (!problem_.penalty.active()) {
      Vector border_norms;
      border_norms.reserve(width_);
      for (const Index j : eliminated_.border) border_norms.push_back(norms[j]);
      eliminated_.solver = std::make_shared<BorderSolver>(schur, std::move(border_norms), intercept,
                                                          problem_.threads());
      return;
    }
    for (Index k = 0; k < width_; ++k) border_objective_.terms[k].constant = set_aside_[k];
    if (intercept && set_aside_[0]) schur[0] = 1;
    Iterate with_gram{.sums = {.gram = std::move(schur)}};
    eliminated_.solver = proximal_solver(border_objective_, {Direction::proximal}, with_gram);
  }

  void count_rank() {
    for (const Index j : levels_->dependent()) {
      if (j < first_absorbed_) undetermined.push_back(j);
    }
    rank = first_absorbed_ - std::ssize(undetermined) - width_ + eliminated_.solver->rank;
    if (absorbs()) {
      const AbsorbedCounts& counts = problem_.design.recipe->absorbed_counts;
      rank += counts.parameters(true) + counts.singletons;
    }
    for (const Index k : eliminated_.solver->undetermined) {
      if (!absorbs() || k > 0) undetermined.push_back(eliminated_.border[k]);
    }
    std::ranges::sort(undetermined);
    undetermined.erase(std::unique(undetermined.begin(), undetermined.end()), undetermined.end());
  }

  const Objective& objective_;
  const Problem& problem_;
  Index width_;  ///< Of the border.
  Index first_absorbed_;
  Elimination eliminated_;
  Objective border_objective_;
  std::vector<bool> is_level_;   ///< And not a constant one.
  std::vector<bool> set_aside_;  ///< For each term of the border.
  std::unique_ptr<LevelSystem> levels_;
  bool solved_ = false;
};

}  // namespace

std::unique_ptr<DirectionSolver> elimination_solver(const Objective& objective,
                                                    const Iterate& iterate) {
  std::optional<LevelTerms> terms = level_terms(objective.problem);
  if (!terms) return nullptr;
  return std::make_unique<EliminationSolver>(objective, iterate, *std::move(terms));
}

}  // namespace talweg
