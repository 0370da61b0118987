#include "core/solve/robust_scale.hpp"

#include <bit>

#include "core/across_ranks.hpp"

namespace talweg {

// Positive doubles are in the order of their bits, so the median is found a digit at a time.
double median_residual(const Problem& problem, const Frame& frame, const WideVector& state) {
  const WideVector weights = frame.coordinates.weights(state);
  const unsigned digit_bits = problem.design.row_count() > 50'000 ? 16 : 8;
  std::vector<double> residuals;
  std::uint64_t median = 0;
  double to_pass = problem.total_weight / 2 * (1 - 1e-12);
  for (unsigned known = 0; known < 64; known += digit_bits) {
    const unsigned rest = 64 - known - digit_bits;
    std::vector<double> counts(std::size_t{1} << digit_bits);
    problem.design.for_each_block([&](const RowBlock& block) {
      if (known == 0 || problem.streamed()) {
        residuals.resize(block.columns.rows);
        problem.host().audit(block, frame.basis, {}, weights, Arithmetic::float64, residuals);
      }
      for (Index i = 0; i < block.columns.rows; ++i) {
        const std::uint64_t digit = (std::bit_cast<std::uint64_t>(std::abs(residuals[i])) ^ median) >> rest;
        if (digit < counts.size()) counts[digit] += block.weight(i);
      }
    });
    counts = added(problem.ranks(), std::move(counts));
    std::uint64_t digit = 0;
    for (; digit + 1 < counts.size() && counts[digit] < to_pass; ++digit) to_pass -= counts[digit];
    median |= digit << rest;
  }
  return std::bit_cast<double>(median);
}

}  // namespace talweg
