#pragma once

#include <array>
#include <span>
#include <vector>

#include "talweg/matrix_view.hpp"

namespace talweg {

/// Two-way clustered errors need the clusters of each way, and those of their intersection.
inline constexpr std::size_t kMaxClusterings = 3;

/// Borrowed rows of a design. If the columns are on a card, the vectors of doubles may be too.
struct RowBlock {
  MatrixView columns;
  std::span<const double> target;   ///< Empty means all zero.
  std::span<const double> weights;  ///< Empty means all one.
  std::span<const double> offsets;  ///< Added to the predictions. Empty means all zero.
  std::span<const int> folds;       ///< Each row's group, or the fold that holds it out, or −1.
  MatrixView targets;               ///< A column for each, if there are several.
  /// For each of Design::clusterings, each row's cluster, from 0. It is the same on every rank.
  std::array<std::span<const int>, kMaxClusterings> clusters{};
  /// They outlive whatever loads them, so a GPU may put off their upload until it has work for
  /// them.
  bool lasting = false;

  RowBlock slice(Index first, Index count) const {
    const auto part = [&](auto values) {
      return values.empty() ? values : values.subspan(first, count);
    };
    return {columns.slice(first, count),
            part(target),
            part(weights),
            part(offsets),
            part(folds),
            targets.slice(first, count),
            {part(clusters[0]), part(clusters[1]), part(clusters[2])}};
  }

  double weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
};

inline constexpr Index kNone = -1;

/// term = parent term × (column − shift) × scale. With no parent the first factor is 1; with no
/// column the term is the intercept. `scale` is a power of two, so it never rounds.
struct Term {
  Index parent = kNone;
  Index column = kNone;
  double shift = 0;
  double scale = 1;

  bool operator==(const Term&) const = default;
};

/// How a backend makes terms from stored columns: plain columns, powers and products alike.
/// The intercept, if any, is first, and a parent stands before its children.
struct Basis {
  std::vector<Term> terms;
  double target_shift = 0;  ///< The loss sees (target − target_shift) × target_scale.
  double target_scale = 1;
  /// Empty unless the basis is a multinomial's: then the label to whose margin each term adds. Each
  /// label has terms of its own, which stand together, and no one intercept serves them all.
  std::vector<int> labels;

  bool operator==(const Basis&) const = default;

  Index size() const { return std::ssize(terms); }
  bool stacked() const { return !labels.empty(); }
  /// Of a row, if no label's terms were left out.
  Index margins() const { return stacked() ? labels.back() + 1 : 1; }
  bool intercept() const { return !stacked() && !terms.empty() && terms.front().column == kNone; }
  Index first_slope() const { return intercept() ? 1 : 0; }

  /// The terms are columns 0, 1, 2, … in order.
  bool linear() const {
    const Index first = first_slope();
    for (Index j = first; j < size(); ++j) {
      if (terms[j].parent != kNone || terms[j].column != j - first) return false;
    }
    return !stacked();
  }

  /// The terms are a polynomial of degree 2 or more in column 0.
  bool chain() const {
    const Index first = first_slope();
    for (Index j = first; j < size(); ++j) {
      if (terms[j].parent != (j == first ? kNone : j - 1) || terms[j].column != 0) return false;
    }
    return size() - first >= 2 && !stacked();
  }
};

}  // namespace talweg
