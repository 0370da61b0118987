#include "cpu/banded_gram.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "talweg/backend/banded_gram.hpp"

namespace talweg {
namespace {

// Nₖ = Nₖ₋₁ × (x − zₖ) × sₖ, so x Nᵢ Nⱼ₋₁ can be summed in two ways:
// G(i + 1, j − 1) / sᵢ₊₁ + zᵢ₊₁ G(i, j − 1) = G(i, j) / sⱼ + zⱼ G(i, j − 1).
/// Calls visit(place of (i, j), place of (i, j − 1), the two factors) outward from the band.
template <class Visit>
void for_each_beyond_band(const Basis& basis, Visit visit) {
  const Index size = basis.size();
  for (Index j = 2; j < size; ++j) {
    for (Index i = j - 2; i >= 0; --i) {
      const Term& row = basis.terms[i + 1];
      const Term& column = basis.terms[j];
      visit(j * size + i, (j - 1) * size + i, column.scale / row.scale,
            row.shift * column.scale - column.shift * column.scale);
    }
  }
}

}  // namespace

double banded_gram_error(const Basis& basis, std::span<const double> gram) {
  constexpr double kBandError = 4 * std::numeric_limits<double>::epsilon();
  const Index size = basis.size();
  const auto norm = [&](Index j) { return std::sqrt(gram[j * size + j]); };
  std::vector<double> errors(gram.size());
  for (Index at = 0; at < size * size; ++at)
    errors[at] = kBandError * norm(at % size) * norm(at / size);
  for_each_beyond_band(basis, [&](Index at, Index left, double ratio, double apart) {
    errors[at] += ratio * errors[left + 1] + std::abs(apart) * errors[left];
  });
  double largest = 0;  // Of the rows' sums.
  for (Index j = 0; j < size; ++j) {
    double sum = 0;
    for (Index i = 0; i < size; ++i) {
      const double error = errors[std::max(i, j) * size + std::min(i, j)];
      sum += error == 0 ? 0 : error / (norm(i) * norm(j));
    }
    largest = std::isnan(sum) ? HUGE_VAL : std::max(largest, sum);
  }
  return largest;
}

bool cpu::complete_from_band(const Basis& basis, std::span<double> gram) {
  constexpr double kMostError = 3e-7;
  if (banded_gram_error(basis, gram) > kMostError) return false;
  for_each_beyond_band(basis, [&](Index at, Index left, double ratio, double apart) {
    gram[at] = ratio * gram[left + 1] + apart * gram[left];
  });
  return true;
}

}  // namespace talweg
