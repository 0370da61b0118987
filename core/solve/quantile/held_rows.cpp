#include "core/solve/quantile/held_rows.hpp"

#include <utility>

#include "core/base/across_ranks.hpp"
#include "cpu/copied_rows.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/backend/host_maths.hpp"

namespace talweg {
namespace {

/// Copies of some rows of each block, as a design.
class RowCopies {
 public:
  RowCopies(const Design& whole, int threads) : whole_(whole), threads_(threads) {}

  void add(const RowBlock& block, std::span<const Index> rows) {
    count_ += std::ssize(rows);
    if (!rows.empty()) blocks_->push_back(cpu::copy_rows(block, rows, threads_));
  }

  Design design() const {
    Design part{.rows = whole_.rows, .terms = whole_.terms, .storage = blocks_};
    if (!whole_.stream && count_ > 0) {
      part.rows = blocks_->front().block;
      return part;
    }
    part.stream = std::make_shared<RowStream>(
        [blocks = blocks_](const BlockVisitor& visit) {
          for (const cpu::HeldRows& held : *blocks) visit(held.block);
        },
        total_of(whole_.ranks(), count_), whole_.stream ? whole_.stream->ranks : nullptr);
    return part;
  }

 private:
  const Design& whole_;
  int threads_;
  Index count_ = 0;
  std::shared_ptr<std::vector<cpu::HeldRows>> blocks_ =
      std::make_shared<std::vector<cpu::HeldRows>>();
};

}  // namespace

void for_each_margin(const Design& design, Backend& cpu, const Point& point,
                     const std::function<void(const RowBlock&, Index, const Vector&)>& visit) {
  Index first = 0;
  design.for_each_block([&](const RowBlock& block) {
    visit(block, first, cpu.load(block)->margins(point));
    first += block.columns.rows;
  });
}

RowScreen::RowScreen(const Objective& objective, Executor& cpu)
    : objective_(objective), cpu_(cpu), design_(objective.problem.data.host_design()) {}

HeldPart RowScreen::sample(Index count) const {
  const Problem& problem = objective_.problem;
  const double share = static_cast<double>(count) / static_cast<double>(problem.used_rows);
  const auto limit = static_cast<std::uint64_t>(std::ldexp(share, 63));
  RowCopies copies(design_, problem.threads());
  std::uint64_t row = 0;
  double weight = 0;
  design_.for_each_block([&](const RowBlock& block) {
    std::vector<Index> picked;
    for (Index i = 0; i < block.columns.rows; ++i) {
      if (mixed(++row) >> 1U >= limit || block.weight(i) == 0) continue;
      picked.push_back(i);
      weight += block.weight(i);
    }
    copies.add(block, picked);
  });
  const double factor = problem.total_weight / total_of(design_.ranks(), weight);
  return {with_changed_blocks(copies.design(), [factor](RowBlock block, Index, Vector& weights) {
    weights.resize(block.columns.rows);
    for (Index i = 0; i < block.columns.rows; ++i) weights[i] = factor * block.weight(i);
    block.weights = weights;
    return block;
  })};
}

HeldPart RowScreen::near(const ExtendedVector& coefficients, double radius,
                         const ExtendedVector& rougher) {
  const Basis& basis = objective_.basis;
  const double quantile = objective_.loss.shape;
  RowCopies copies(design_, objective_.problem.threads());
  Sums fixed;
  ExtendedVector difference = coefficients;
  add_scaled(difference, -1, rougher);
  difference = objective_.coordinates.in_basis(difference);
  for_each_margin(design_, cpu_.cpu(), {basis, objective_.coordinates.in_basis(coefficients), {}},
                  [&](const RowBlock& block, Index first, const Vector& margins) {
                    const Index count = block.columns.rows;
                    if (std::ssize(sides_) < first + count)
                      sides_.resize(first + count, Side::above);
                    std::vector<Index> picked;
                    const std::unique_ptr<ResidentRows> rows = cpu_.cpu().load(block);
                    // Each row's distance from the rougher fit gives way to its slope.
                    Vector slopes =
                        rows->margins({basis, difference, {}, Arithmetic::float64, true});
                    for (Index i = 0; i < count; ++i) {
                      Side& side = sides_[first + i];
                      const double doubt = std::abs(std::exchange(slopes[i], 0));
                      if (side == Side::held || std::abs(margins[i]) <= std::max(radius, doubt)) {
                        side = Side::held;
                        if (block.weight(i) > 0) picked.push_back(i);
                        continue;
                      }
                      side = margins[i] < 0 ? Side::above : Side::below;
                      slopes[i] = (margins[i] < 0 ? 0 : 1) - quantile;
                    }
                    copies.add(block, picked);
                    fixed += {{}, rows->transposed_product(basis, slopes, Arithmetic::float64)};
                  });
  cpu_.count_passes(cpu_.cpu(), 3);
  return {copies.design(), merged(design_.ranks(), std::move(fixed)).gradient};
}

RowScreen::Loss RowScreen::check(const ExtendedVector& coefficients) {
  const double quantile = objective_.loss.shape;
  long double total = 0;
  double crossed = 0;
  for_each_margin(
      design_, cpu_.cpu(), {objective_.basis, objective_.coordinates.in_basis(coefficients), {}},
      [&](const RowBlock& block, Index first, const Vector& margins) {
        for (Index i = 0; i < block.columns.rows; ++i) {
          if (block.weight(i) == 0) continue;
          total += block.weight(i) * pinball(-margins[i], quantile);
          if (sides_.empty() || sides_[first + i] != (margins[i] < 0 ? Side::below : Side::above))
            continue;
          crossed += block.weight(i) * std::abs(margins[i]);
          sides_[first + i] = Side::held;
        }
      });
  cpu_.count_passes(cpu_.cpu(), 1);
  const Vector sums = added(design_.ranks(), Vector{static_cast<double>(total), crossed});
  return {sums[0], sums[1]};
}

}  // namespace talweg
