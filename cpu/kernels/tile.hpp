#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/buffer.hpp"
#include "talweg/backend/host_maths.hpp"
#include "talweg/backend/sums.hpp"
#include "talweg/loss.hpp"

namespace talweg::cpu {

/// Kernels work on tiles of rows, padded with rows of weight 0 to a multiple of this.
inline constexpr Index kTileUnit = 4 * kMaxLanes;

/// Rows and their basis, with what the kernels would otherwise work out at every pass.
struct RowSource {
  RowSource(const RowBlock& block, const Basis& terms)
      : rows(block),
        basis(terms),
        linear(terms.linear() && terms.size() == terms.first_slope() + block.columns.columns &&
               std::ranges::all_of(terms.terms, moderate)),
        narrow(linear ? block.columns.columns <= kMostNarrowColumns : terms.chain()),
        shifted(std::ranges::any_of(terms.terms, [](const Term& term) { return term.shift != 0; })),
        constants_(3 * terms.size()) {
    for (Index j = 0; j < basis.size(); ++j) {
      constants_[j] = basis.terms[j].scale;
      constants_[basis.size() + j] = -basis.terms[j].shift * basis.terms[j].scale;
      constants_[2 * basis.size() + j] = basis.terms[j].shift;
    }
  }

  /// Term j's factor is x × scales()[j] + offsets()[j]. That rounds once, and cannot overflow as
  /// x − shift could.
  const double* scales() const { return constants_.data(); }
  const double* offsets() const { return constants_.data() + basis.size(); }
  /// If the source is `linear`, (x − shifts()[j]) × scales()[j] is the same, and the scale can be
  /// taken out of a sum.
  const double* shifts() const { return constants_.data() + 2 * basis.size(); }
  double target_offset() const { return -basis.target_shift * basis.target_scale; }

  /// A margin as Row has it.
  double reported(Loss loss, double margin, double target) const {
    return loss == Loss::squared ? margin - (target * basis.target_scale + target_offset())
                                 : margin;
  }

  RowBlock rows;
  const Basis& basis;
  bool linear;  ///< The terms are all the stored columns, in order, and of moderate size.
  bool narrow;  ///< The terms are a few such columns, or a polynomial in one.
  bool shifted;

 private:
  static constexpr Index kMostNarrowColumns = 16;

  static bool moderate(const Term& term) {
    return term.scale >= 0x1p-128 && term.scale <= 0x1p128 && std::abs(term.shift) <= 0x1p500;
  }

  std::vector<double> constants_;
};

}  // namespace talweg::cpu
