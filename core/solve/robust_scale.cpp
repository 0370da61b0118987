#include "core/solve/robust_scale.hpp"

#include <bit>
#include <numeric>

#include "core/base/across_ranks.hpp"

namespace talweg {
namespace {

constexpr std::uint64_t kSign = std::uint64_t{1} << 63U;

/// Keys are in the order of their doubles.
std::uint64_t key_of(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return bits >= kSign ? ~bits : bits | kSign;
}

double value_of(std::uint64_t key) {
  return std::bit_cast<double>(key >= kSign ? key ^ kSign : ~key);
}

}  // namespace

// The median's key is found a digit at a time.
double median_residual(const Problem& problem, const Frame& frame, const ExtendedVector& state,
                       MedianOf kind) {
  const ExtendedVector weights = frame.coordinates.weights(state);
  const unsigned digit_bits = problem.design.row_count() > 50'000 ? 16 : 8;
  // With no slope, the stored columns need not be read.
  Basis basis = frame.basis;
  const bool level =
      basis.intercept() && std::all_of(weights.begin() + 1, weights.end(),
                                       [](DoubleDouble weight) { return weight.hi == 0; });
  if (level) basis.terms.resize(1);
  std::vector<double> residuals;
  std::uint64_t median = 0;
  double to_pass = 0;
  for (unsigned known = 0; known < 64; known += digit_bits) {
    const unsigned rest = 64 - known - digit_bits;
    std::vector<double> counts(std::size_t{1} << digit_bits);
    problem.design.for_each_block([&](RowBlock block) {
      if (known == 0 || problem.streamed()) {
        residuals.resize(block.columns.rows);
        if (level) block.columns.columns = 0;
        problem.host().audit(block, basis, {}, std::span(weights).first(basis.size()),
                             Arithmetic::float64, residuals);
      }
      for (Index i = 0; i < block.columns.rows; ++i) {
        if (kind == MedianOf::sizes_above_zero && residuals[i] == 0) continue;
        const std::uint64_t digit =
            (key_of(kind == MedianOf::values ? residuals[i] : std::abs(residuals[i])) ^ median) >>
            rest;
        if (digit < counts.size()) counts[digit] += block.weight(i);
      }
    });
    counts = added(problem.ranks(), std::move(counts));
    if (known == 0) to_pass = std::accumulate(counts.begin(), counts.end(), 0.0) / 2 * (1 - 1e-12);
    if (known == 0 && to_pass == 0) return 0;
    std::uint64_t digit = 0;
    for (; digit + 1 < counts.size() && counts[digit] < to_pass; ++digit) to_pass -= counts[digit];
    median |= digit << rest;
  }
  return value_of(median);
}

}  // namespace talweg
