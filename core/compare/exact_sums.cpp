#include "core/compare/exact_sums.hpp"

#include <unordered_map>

#include "core/compare/exact_rows.hpp"

namespace talweg {
namespace {

using ExactTerms = std::vector<std::pair<Index, DoubleDouble>>;

/// Makes the terms that are not zero in a sparse row, from each parent down to its children.
class ExactSparseRows {
 public:
  ExactSparseRows(const Problem& problem, const Basis& basis)
      : problem_(problem), rows_(problem.design.rows), basis_(basis), has_children_(basis.size()) {
    for (Index j = basis.first_slope(); j < basis.size(); ++j) {
      const Term& term = basis.terms[j];
      if (term.parent != kNone) has_children_[term.parent] = true;
      if (term.shift == 0) {
        unshifted_.emplace(key_of(term.parent, term.column), j);
      } else {
        shifted_[term.parent].push_back(j);
      }
    }
  }

  /// Calls visit(row, √w, its terms times that).
  template <class Visit>
  void for_each(Visit visit) {
    for (Index row = 0; row < rows_.columns.rows; ++row) {
      if (row % 1024 == 0 && !problem_.proceed(0)) throw Interruption();
      const DoubleDouble root = square_root(to_extended(rows_.weight(row)));
      terms_.clear();
      if (root.hi > 0 && basis_.intercept()) terms_.emplace_back(0, root);
      if (root.hi > 0) add_children(row, kNone, root);
      visit(row, root, terms_);
    }
  }

 private:
  Index key_of(Index parent, Index column) const { return parent * rows_.columns.columns + column; }

  void add_children(Index row, Index parent, DoubleDouble product) {
    const auto add = [&](Index j, double value) {
      const Term& term = basis_.terms[j];
      const DoubleDouble own = product * two_sum(value * term.scale, -term.shift * term.scale);
      terms_.emplace_back(j, own);
      if (has_children_[j]) add_children(row, j, own);
    };
    rows_.columns.visit_row(row, [&](Index column, double value) {
      if (const auto child = unshifted_.find(key_of(parent, column)); child != unshifted_.end())
        add(child->second, value);
    });
    if (const auto children = shifted_.find(parent); children != shifted_.end()) {
      for (const Index j : children->second) add(j, rows_.columns(row, basis_.terms[j].column));
    }
  }

  const Problem& problem_;
  const RowBlock& rows_;
  const Basis& basis_;
  std::vector<bool> has_children_;
  std::unordered_map<Index, Index> unshifted_;
  std::unordered_map<Index, std::vector<Index>> shifted_;  ///< By their parent.
  ExactTerms terms_;
};

}  // namespace

ExactTermSums exact_term_sums(const Problem& problem, const Basis& basis) {
  ExactTermSums found{ExtendedVector(basis.size()), ExtendedVector(basis.size())};
  if (problem.design.rows.columns.sparse()) {
    ExactSparseRows(problem, basis)
        .for_each([&](Index, DoubleDouble root, const ExactTerms& terms) {
          for (const auto& [j, value] : terms) {
            if (basis.intercept()) found.sums[j] += root * value;
            found.squares[j] += value * value;
          }
        });
    return found;
  }
  for_each_exact_block(problem, basis, [&](const ExtendedMatrix& block) {
    for (Index j = 0; j < basis.size(); ++j) {
      if (basis.intercept()) found.sums[j] += dot(block.column(0), block.column(j), block.rows());
      found.squares[j] += dot(block.column(j), block.column(j), block.rows());
    }
  });
  return found;
}

void visit_exact_margins(const Problem& problem, const Basis& basis,
                         std::span<const double> weights, const ExactMarginVisitor& visit) {
  const RowBlock& rows = problem.design.rows;
  const Index size = basis.size();
  ExtendedVector margins(std::ssize(weights) / size);
  if (rows.columns.sparse()) {
    return ExactSparseRows(problem, basis)
        .for_each([&](Index row, DoubleDouble root, const ExactTerms& terms) {
          for (Index k = 0; k < std::ssize(margins); ++k) {
            margins[k] = {};
            for (const auto& [j, value] : terms) margins[k] += value * weights[k * size + j];
          }
          visit(row, margins, root.hi == 0 ? root : root * exact_target(rows, basis, row));
        });
  }
  Index row = 0;
  for_each_exact_block(problem, basis, [&](const ExtendedMatrix& block) {
    for (Index i = 0; i < block.rows(); ++i) {
      for (Index k = 0; k < std::ssize(margins); ++k) {
        margins[k] = {};
        for (Index j = 0; j < size; ++j) margins[k] += block(i, j) * weights[k * size + j];
      }
      visit(row++, margins, block(i, size));
    }
  });
}

ExtendedVector exact_products(const Problem& problem, const Basis& basis,
                              const ExtendedVector& by_row) {
  const Index rows = problem.design.row_count();
  const Index size = basis.size();
  const Index labels = std::ssize(by_row) / rows;
  ExtendedVector sums(labels * size);
  if (problem.design.rows.columns.sparse()) {
    ExactSparseRows(problem, basis).for_each([&](Index row, DoubleDouble, const ExactTerms& terms) {
      for (Index k = 0; k < labels; ++k) {
        for (const auto& [j, value] : terms) sums[k * size + j] += value * by_row[k * rows + row];
      }
    });
    return sums;
  }
  Index first = 0;
  for_each_exact_block(problem, basis, [&](const ExtendedMatrix& block) {
    for (Index j = 0; j < std::ssize(sums); ++j)
      sums[j] += dot(block.column(j % size), &by_row[j / size * rows + first], block.rows());
    first += block.rows();
  });
  return sums;
}

}  // namespace talweg
