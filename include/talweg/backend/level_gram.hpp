#pragma once

#include <cstdint>
#include <functional>

#include "talweg/backend/uncertainty.hpp"

// Sums for a design whose terms are mostly levels, of which each row has only a few. The other
// terms are the border of its Gram matrix.
namespace talweg {

struct LevelPair {
  std::int32_t first;
  std::int32_t second;
  double value;
};

/// Σ w ℓ″ φ φᵀ, without its zeros.
struct LevelGram {
  /// For each term, its entry with each term of the border, and then with itself.
  std::vector<double> by_term;
  /// Entries between different levels, in either triangle. Those of the same pair add up.
  std::vector<LevelPair> pairs;
};

/// Takes the first of some rows, and `rank` numbers for each.
using ProjectionVisitor = std::function<void(Index first_row, std::span<const double> products)>;

/// Gives `visit` each row's R φ, in order, on one thread at a time. It must not throw.
void visit_projections(const MatrixView& columns, const Basis& basis, InverseRoot root, int threads,
                       const ProjectionVisitor& visit);

}  // namespace talweg
