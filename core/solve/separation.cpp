#include "core/solve/separation.hpp"

#include "core/base/across_ranks.hpp"
#include "core/dataset/margins.hpp"
#include "core/objective/loss_facts.hpp"

namespace talweg {

Drift drift_along(const Problem& problem, const Frame& frame, const ExtendedVector& direction) {
  const auto open_side = facts_of(problem.options.loss).open_side;
  const ExtendedVector weights = frame.coordinates.weights(direction);
  Drift drift;
  problem.design.for_each_block([&](RowBlock block) {
    block.offsets = {};
    const std::vector<double> changes = margins_of(problem.host(), block, frame.basis, weights);
    for (Index i = 0; i < block.columns.rows; ++i) {
      if (block.weight(i) == 0) continue;
      double& largest = changes[i] * open_side(block.target[i]) > 0 ? drift.helpful : drift.harmful;
      largest = std::max(largest, std::abs(changes[i]));
    }
  });
  return {greatest_of(problem.ranks(), drift.helpful), greatest_of(problem.ranks(), drift.harmful)};
}

double most_drift(const Problem& problem, const Frame& frame, const ExtendedVector& direction) {
  const ExtendedVector weights = frame.coordinates.weights(direction);
  double bound = 0;
  for (Index j = 0; j < problem.size(); ++j)
    bound += std::abs(weights[j].hi) * frame.statistics.terms[j].norm;
  return bound / std::sqrt(problem.least_weight);
}

}  // namespace talweg
