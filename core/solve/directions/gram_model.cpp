#include "core/solve/directions/gram_model.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/solve/directions/clear_dependence.hpp"
#include "core/solve/directions/dense_factor.hpp"
#include "core/solve/directions/least_norm.hpp"
#include "core/solve/directions/pivoted_factor.hpp"
#include "core/solve/directions/proximal_model.hpp"

namespace talweg {
namespace {

class GramModel final : public LocalModel {
 public:
  /// Turns `gram` from the basis's Gram matrix into the objective's Hessian by the state.
  template <class Number>
  GramModel(const Problem& problem, const Frame& frame, std::vector<Number>& gram)
      : frame_(frame), ridge_(problem.size()) {
    const Index size = problem.size();
    const double strength = problem.penalty.lambda * problem.divisor();
    gram = frame.coordinates.state_gram(std::move(gram));
    norms.resize(size);
    rank = size;
    for (Index j = 0; j < size; ++j) {
      const TermStatistics::Entry& term = frame.statistics.terms[j];
      if (term.constant && (strength > 0 || frame.basis.linear())) {
        for (Index i = 0; i < size; ++i) gram[i * size + j] = gram[j * size + i] = Number{};
        undetermined.push_back(j);
        --rank;
        continue;
      }
      norms[j] = std::sqrt(to_double(gram[j * size + j]));
      if (strength == 0) continue;
      ridge_[j] = ridge_of(problem, frame, j);
      gram[j * size + j] += Number{ridge_[j]};
    }
  }

  void set_factor(std::unique_ptr<Factor> factor) {
    factor_ = std::move(factor);
    condition = factor_->condition();
  }

  /// Makes every step the one with the least ‖sβ‖, and notes which terms that concerns.
  void set_null_space(const Problem& problem, const std::vector<ExtendedVector>& null_vectors) {
    const auto standardised = [&frame = frame_](const ExtendedVector& state) {
      ExtendedVector coefficients = frame.coordinates.monomial_coefficients(state);
      for (std::size_t j = 0; j < coefficients.size(); ++j) {
        coefficients[j] = coefficients[j] * frame.statistics.terms[j].scale;
      }
      return coefficients;
    };
    std::vector<ExtendedVector> free_directions;
    for (const ExtendedVector& vector : null_vectors) {
      const auto pinned = [&](Index j) { return vector[j].hi != 0; };
      if (std::ranges::none_of(undetermined, pinned)) free_directions.push_back(vector);
    }
    rank -= std::ssize(free_directions);
    least_norm_.emplace(problem.host(), free_directions, standardised);
    for (const ExtendedVector& vector : free_directions)
      note_undetermined(vector, problem.rank_tolerance());
    std::ranges::sort(undetermined);
    undetermined.erase(std::unique(undetermined.begin(), undetermined.end()), undetermined.end());
  }

  Proposal propose(const Pass& pass, const ExtendedVector& state) override {
    // δ = −H⁻¹ g, and J − J* = gᵀ H⁻¹ g / 2.
    ExtendedVector downhill = frame_.coordinates.state_gradient(pass.audit.gradient);
    Proposal proposal;
    for (std::size_t j = 0; j < state.size(); ++j) {
      downhill[j] = -(downhill[j] + state[j] * ridge_[j]);
      proposal.penalty += ridge_[j] * state[j].hi * state[j].hi / 2;
    }
    proposal.step = factor_->solve(downhill);
    DoubleDouble descent{};
    for (std::size_t j = 0; j < state.size(); ++j) descent += downhill[j] * proposal.step[j];
    proposal.gap = std::abs(descent.hi) / 2;
    if (least_norm_) least_norm_->apply(proposal.step);
    return proposal;
  }

  const Factor* gram_factor() const override { return factor_.get(); }

 private:
  /// Notes the terms whose part in a null vector stands out from the data's rounding.
  void note_undetermined(const ExtendedVector& null_vector, double tolerance) {
    const ExtendedVector coefficients = frame_.coordinates.monomial_coefficients(null_vector);
    const Index first = frame_.basis.first_slope();
    std::vector<double> shares(coefficients.size());
    double noise = 0;
    double largest = 0;
    for (Index j = 0; j < std::ssize(shares); ++j) {
      double variation = 0;
      for (const auto& part : frame_.coordinates.monomials().column(j)) {
        if (part.row >= first || j < first) variation += std::abs(part.value.hi) * norms[part.row];
      }
      shares[j] = std::abs(coefficients[j].hi) * variation;
      noise +=
          tolerance * std::abs(null_vector[j].hi) * norms[j] * frame_.statistics.terms[j].noise;
      if (j >= first) largest = std::max(largest, shares[j]);
      if (norms[j] == 0 && null_vector[j].hi != 0) undetermined.push_back(j);
    }
    for (Index j = 0; j < std::ssize(shares); ++j) {
      if (shares[j] > std::clamp(noise, 1e-15 * largest, 0.1 * largest)) undetermined.push_back(j);
    }
  }

  const Frame& frame_;
  std::vector<double> ridge_;
  std::unique_ptr<Factor> factor_;
  std::optional<LeastNorm> least_norm_;
};

/// A term this close to the others depends on them.
std::vector<double> negligible_distances(const Problem& problem, const Frame& frame,
                                         const LocalModel& model) {
  std::vector<double> distances = model.norms;
  for (Index j = 0; j < problem.size(); ++j) {
    // A penalty settles what the data do not, so only the arithmetic's own limit applies.
    distances[j] *= problem.penalty.active()
                        ? 16 * std::sqrt(static_cast<double>(problem.size())) * kEpsilon
                        : problem.rank_tolerance() * frame.statistics.terms[j].noise;
  }
  return distances;
}

/// The data's noise, relative to the terms as they are scaled to decide the rank, could make some
/// more of them dependent.
bool rank_in_doubt(const Problem& problem, const Frame& frame, const LocalModel& model,
                   double condition) {
  double most_noise = 1;
  for (Index j = 0; j < problem.size(); ++j) {
    if (std::ranges::binary_search(model.undetermined, j)) continue;
    most_noise =
        std::max(most_noise, model.norms[j] == 0 ? HUGE_VAL : frame.statistics.terms[j].noise);
  }
  return 2 * problem.rank_tolerance() * most_noise * std::sqrt(condition) > 1;
}

}  // namespace

std::unique_ptr<LocalModel> dense_gram_model(const Problem& problem, const Frame& frame,
                                             std::vector<double> gram, Gram kind,
                                             double most_condition) {
  const bool penalised = problem.penalty.active();
  if (penalised && !frame.statistics.accurate) return nullptr;
  if (needs_proximal_model(problem))
    return proximal_model(problem, frame, stored_hessian(problem, frame, std::move(gram)));
  auto model = std::make_unique<GramModel>(problem, frame, gram);
  std::unique_ptr<Factor> factor = dense_factor(
      problem.host(), std::move(gram), problem.size(),
      kind == Gram::rough && problem.size() > 600 ? Precision::float32 : Precision::float64);
  if (!factor || !(factor->condition() <= most_condition)) return nullptr;
  if (!penalised && rank_in_doubt(problem, frame, *model, factor->condition())) return nullptr;
  model->set_factor(std::move(factor));
  return model;
}

std::unique_ptr<LocalModel> dependent_gram_model(const Problem& problem, const Frame& frame,
                                                 std::vector<double> gram) {
  auto model = std::make_unique<GramModel>(problem, frame, gram);
  std::optional<Dependence> found = find_clear_dependence(
      problem, frame.basis, gram, negligible_distances(problem, frame, *model));
  if (!found || rank_in_doubt(problem, frame, *model, found->factor->condition())) return nullptr;
  model->set_null_space(problem, found->null_vectors);
  model->set_factor(std::move(found->factor));
  return model;
}

std::unique_ptr<LocalModel> extended_gram_model(const Problem& problem, const Frame& frame,
                                                ExtendedVector gram) {
  if (needs_proximal_model(problem))
    return proximal_model(problem, frame, stored_hessian(problem, frame, std::move(gram)));
  auto model = std::make_unique<GramModel>(problem, frame, gram);
  const std::vector<double> negligible = negligible_distances(problem, frame, *model);
  auto factor = std::make_unique<PivotedFactor>(problem.host(), std::move(gram), negligible,
                                                frame.basis.first_slope());
  if (factor->rank() < model->rank) {
    if (!frame.coordinates.trivial()) {
      throw InputError(
          "--lambda is too small to be told from 0 for these terms; raise it, or use 0");
    }
    model->set_null_space(problem, factor->null_vectors());
  }
  model->set_factor(std::move(factor));
  return model;
}

}  // namespace talweg
