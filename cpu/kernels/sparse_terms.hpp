#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <vector>

#include "cpu/kernels/tile.hpp"

namespace talweg::cpu {

/// A basis as a tree that a sparse row can walk, reaching only the terms that are not zero in it.
class SparseTerms {
 public:
  /// Children of one term, whose columns lie in one slot and in [first, first + count).
  struct Branch {
    Index offset;  ///< Of the slot, in the matrix.
    std::int32_t first;
    std::int32_t count;
    std::int32_t children;  ///< Where their list starts.
    bool shifted;           ///< It is one child, which is not zero even where its column is.
  };

  SparseTerms(const MatrixView& matrix, const Basis& basis) : ends_(basis.size() + 2) {
    // A shifted child has a branch of its own.
    std::map<std::array<Index, 3>, std::vector<Index>> groups;
    for (Index j = basis.first_slope(); j < basis.size(); ++j) {
      const Term& term = basis.terms[j];
      groups[{term.parent, matrix.offset_of(term.column), term.shift != 0 ? j : kNone}].push_back(
          j);
    }
    const auto column_of = [&](Index j) {
      return static_cast<std::int32_t>(basis.terms[j].column);
    };
    for (const auto& [key, members] : groups) {
      const auto [low, high] = std::ranges::minmax(members, {}, column_of);
      const Branch branch{key[1], column_of(low), column_of(high) - column_of(low) + 1,
                          static_cast<std::int32_t>(children_.size()), key[2] != kNone};
      children_.resize(children_.size() + branch.count, kNone);
      for (const Index j : members)
        children_[branch.children + column_of(j) - branch.first] = static_cast<std::int32_t>(j);
      branches_.push_back(branch);
      ++ends_[key[0] + 2];
    }
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());

    // Children come after their parents, so this counts from the leaves up.
    std::vector<Index> reach(basis.size() + 1, 1);
    for (Index j = basis.size() - 1; j >= kNone; --j) {
      for (const Branch& branch : branches(j)) {
        Index most = 0;
        for (const Index child : std::span(children_).subspan(branch.children, branch.count))
          most = std::max(most, child == kNone ? 0 : reach[child + 1]);
        reach[j + 1] += most;
      }
    }
    most_in_row_ = reach[0];
  }

  /// With kNone, of the terms that have no parent.
  std::span<const Branch> branches(Index term) const {
    return {branches_.data() + ends_[term + 1], branches_.data() + ends_[term + 2]};
  }

  /// kNone if the column gives none.
  Index child(const Branch& branch, std::int32_t column) const {
    const auto place = static_cast<std::uint32_t>(column - branch.first);
    return place < static_cast<std::uint32_t>(branch.count) ? children_[branch.children + place]
                                                            : kNone;
  }

  /// A bound on the terms that one row reaches.
  Index most_in_row() const { return most_in_row_; }

 private:
  std::vector<Branch> branches_;
  std::vector<Index> ends_;
  std::vector<std::int32_t> children_;
  Index most_in_row_ = 0;
};

}  // namespace talweg::cpu
