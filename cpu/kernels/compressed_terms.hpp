#pragma once

#include "cpu/kernels/tile.hpp"
#include "talweg/backend/anchored_terms.hpp"

namespace talweg::cpu {

/// x × scale + offset. The product never rounds.
template <class Number>
TALWEG_SHARED Number mapped(double x, double scale, double offset) {
  if constexpr (std::is_same_v<Number, double>) {
    return x * scale + offset;
  } else {
    return scalar::two_sum(x * scale, offset);
  }
}

/// Some rows' terms, themselves as compressed rows.
template <class Number>
struct TermLists {
  std::vector<Index> starts;
  std::vector<std::int32_t> terms;
  std::vector<Number> values;
};

/// Makes any basis's terms from compressed rows, but for those that a missing entry makes zero.
class CompressedTerms {
 public:
  explicit CompressedTerms(const RowSource& source)
      : source_(source),
        anchored_(source.basis, source.rows.columns.columns),
        plain_(source.rows.columns.columns, kNone) {
    for (Index j = source.basis.first_slope(); j < source.basis.size(); ++j) {
      const Term& term = source.basis.terms[j];
      if (term.parent == kNone && term.shift == 0 && plain_[term.column] == kNone) {
        plain_[term.column] = static_cast<std::int32_t>(j);
      } else if (anchored_.anchors[j] < std::ssize(plain_)) {
        has_products_ = true;
      }
    }
  }

  template <class Number>
  void make(Index first, Index count, TermLists<Number>& lists) const {
    const MatrixView& matrix = source_.rows.columns;
    lists.starts.assign(1, 0);
    for (Index row = first; row < first + count; ++row) {
      Index next = lists.starts.back();
      const auto make_room = [&](Index more) {
        if (next + more <= std::ssize(lists.terms)) return;
        lists.terms.resize(2 * (next + more));
        lists.values.resize(lists.terms.size());
      };
      const auto add_anchored = [&](Index anchor, Index but) {
        make_room(anchored_.starts[anchor + 1] - anchored_.starts[anchor]);
        for (Index k = anchored_.starts[anchor]; k < anchored_.starts[anchor + 1]; ++k) {
          const std::int32_t j = lists.terms[next] = anchored_.terms[k];
          if (j == but) continue;
          lists.values[next] = term_in<Number>(row, j);
          next += to_double(lists.values[next]) != 0 ? 1 : 0;
        }
      };
      add_anchored(matrix.columns, kNone);
      const Index begin = matrix.row_starts[row];
      const Index end = matrix.row_starts[row + 1];
      make_room(end - begin);
      matrix.visit([&](const auto* values) {
        std::int32_t* terms = lists.terms.data();
        Number* made = lists.values.data();
        const double* scales = source_.scales();
        // A working set has a random few of the columns, so a branch would be mispredicted.
        for (Index at = begin; at < end; ++at) {
          const std::int32_t j = plain_[matrix.places[at]];
          terms[next] = j;
          made[next] = Number{values[at] * scales[std::max(j, 0)]};
          next += j >= 0 ? 1 : 0;
        }
      });
      for (Index at = begin; at < end && has_products_; ++at)
        add_anchored(matrix.places[at], plain_[matrix.places[at]]);
      lists.starts.push_back(next);
    }
  }

 private:
  template <class Number>
  Number term_in(Index row, Index j) const {
    const std::vector<Term>& terms = source_.basis.terms;
    Number product{1};
    for (Index k = j; k != kNone && terms[k].column != kNone; k = terms[k].parent) {
      const auto factor = mapped<Number>(source_.rows.columns(row, terms[k].column),
                                         source_.scales()[k], source_.offsets()[k]);
      if (to_double(factor) == 0) return {};
      product = product * factor;
    }
    return product;
  }

  const RowSource& source_;
  AnchoredTerms anchored_;
  std::vector<std::int32_t> plain_;  ///< For each column, the term that is only it, times a scale.
  bool has_products_ = false;
};

}  // namespace talweg::cpu
