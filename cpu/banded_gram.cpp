#include "cpu/banded_gram.hpp"

#include <cmath>
#include <limits>

namespace talweg::cpu {

// Nₖ = Nₖ₋₁ × (x − zₖ) × sₖ, so x Nᵢ Nⱼ₋₁ can be summed in two ways:
// G(i + 1, j − 1) / sᵢ₊₁ + zᵢ₊₁ G(i, j − 1) = G(i, j) / sⱼ + zⱼ G(i, j − 1).
bool complete_from_band(const Basis& basis, std::span<double> gram) {
  constexpr double kBandError = 4 * std::numeric_limits<double>::epsilon();
  constexpr double kMostError = 1e-7;
  const Index size = basis.size();
  const auto bulk = [&](Index i, Index j) {
    return std::sqrt(gram[i * size + i]) * std::sqrt(gram[j * size + j]);
  };
  std::vector<double> errors(gram.size());
  for (Index j = 0; j < size; ++j) {
    for (Index i = j; i >= 0; --i) {
      const Index at = j * size + i;
      errors[at] = kBandError * bulk(i, j);
      if (i + 1 >= j) continue;
      const Term& row = basis.terms[i + 1];
      const Term& column = basis.terms[j];
      const double ratio = column.scale / row.scale;
      const double apart = row.shift * column.scale - column.shift * column.scale;
      const Index left = at - size;
      gram[at] = ratio * gram[left + 1] + apart * gram[left];
      errors[at] += ratio * errors[left + 1] + std::abs(apart) * errors[left];
      if (!(errors[at] <= kMostError * bulk(i, j))) return false;
    }
  }
  return true;
}

}  // namespace talweg::cpu
