#include "core/solve/problem.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "core/base/across_ranks.hpp"
#include "core/base/visit_entries.hpp"
#include "core/objective/loss_facts.hpp"

namespace talweg {

namespace {

void require_range(const RowBlock& block, Index rows_before, Loss loss) {
  const LossFacts& facts = facts_of(loss);
  for (Index row = 0; row < block.columns.rows && !facts.of_residual; ++row) {
    if (facts.admits(block.target[row]) || block.weight(row) == 0) continue;
    throw InputError(fmt::format("row {} of the target is {}, but for {} loss it must be {}",
                                 rows_before + row + 1, block.target[row], facts.name,
                                 facts.range));
  }
  for (Index row = 0; row < std::ssize(block.offsets); ++row) {
    if (!std::isfinite(block.offsets[row]))
      throw InputError(fmt::format("the offset of row {} is not finite", rows_before + row + 1));
  }
}

}  // namespace

Problem::Problem(const Design& fitted, const FitOptions& chosen, Executor& runner)
    : Problem(fitted, chosen, runner, 0, 0) {
  DoubleDouble total{};
  Index rows_before = 0;
  design.for_each_block([&](const RowBlock& block) {
    const std::span<const double> weights = block.weights;
    for (Index row = 0; row < std::ssize(weights); ++row) {
      if (!(weights[row] >= 0) || std::isinf(weights[row])) {
        throw InputError(fmt::format("the weight of row {} is {}, but it must be finite, 0 or more",
                                     rows_before + row + 1, weights[row]));
      }
      if (weights[row] == 0) continue;
      const DoubleDouble sum = two_sum(total.hi, weights[row]);
      total = {sum.hi, total.lo + sum.lo};
      least_weight = std::min(least_weight, weights[row]);
      ++used_rows;
    }
    if (weights.empty()) total.hi = static_cast<double>(used_rows += block.columns.rows);
    require_range(block, rows_before, options.loss);
    rows_before += block.columns.rows;
  });
  used_rows = total_of(ranks(), used_rows);
  total_weight = total_of(ranks(), total.hi + total.lo);
  least_weight = -greatest_of(ranks(), -least_weight);
  if (used_rows == 0) throw InputError("every row has weight zero");
  if (!(total_weight >= 1e-100 && total_weight <= 1e100)) {
    throw InputError(fmt::format(
        "the weights add up to {:.3g}; scale them to a sum between 1e-100 and 1e100", total.hi));
  }
}

bool Problem::on_host() const { return !on_any(ranks(), !executor.on_host()); }

double Problem::rank_tolerance() const {
  const double input_epsilon =
      design.input_precision == Precision::float32 || rows().columns.precision == Precision::float32
          ? std::numeric_limits<float>::epsilon()
          : kEpsilon;
  return 16 * std::sqrt(static_cast<double>(size())) * input_epsilon;
}

void Problem::require_finite() const {
  if (streamed()) return;  // A table's values were checked as they were read.
  visit_stored_entries(rows().columns, [&](Index row, Index column, double value) {
    if (!std::isfinite(value)) {
      throw InputError(fmt::format("row {} of column {} is {}, but every value must be finite",
                                   row + 1, design.column_names[column], value));
    }
  });
  for (Index row = 0; row < std::ssize(rows().target); ++row) {
    if (!std::isfinite(rows().target[row])) {
      throw InputError(fmt::format("row {} of the target is {}, but every value must be finite",
                                   row + 1, rows().target[row]));
    }
  }
}

Audit Problem::add_up(Index count, const std::function<Audit(const RowBlock&)>& pass) const {
  if (!streamed()) return pass(rows());
  Audit total{{}, ExtendedVector(count)};
  design.for_each_block([&](const RowBlock& block) {
    const Audit part = pass(block);
    total.totals += part.totals;
    host().add_scaled(total.gradient.data(), to_extended(1.0), part.gradient.data(), count);
  });
  if (ranks() == nullptr) return total;
  RowTotals& totals = total.totals;
  const std::array members{&totals.weight, &totals.loss, &totals.absolute, &totals.target,
                           &totals.target_squares};
  for (const double* member : members) total.gradient.push_back(to_extended(*member));
  ranks()->add(total.gradient);
  for (std::size_t k = 0; k < members.size(); ++k) *members.at(k) = total.gradient[count + k].hi;
  total.gradient.resize(count);
  return total;
}

Audit Problem::audit(const Basis& basis, LossFunction loss, std::span<const DoubleDouble> weights,
                     Arithmetic arithmetic, std::span<double> by_row) const {
  if (!streamed()) return host().audit(rows(), basis, loss, weights, arithmetic, by_row);
  return add_up(basis.size(), [&](const RowBlock& block) {
    return host().audit(block, basis, loss, weights, arithmetic, {});
  });
}

ExtendedVector Problem::extended_gram(const Basis& basis) const {
  return add_up(
             basis.size() * basis.size(),
             [&](const RowBlock& block) { return Audit{{}, host().extended_gram(block, basis)}; })
      .gradient;
}

}  // namespace talweg
