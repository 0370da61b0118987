#pragma once

#include <vector>

#include "cpu/buffer.hpp"
#include "talweg/backend/rows.hpp"
#include "talweg/loss.hpp"

namespace talweg::cpu {

/// Kernels work on tiles of rows, padded with rows of weight 0 to a multiple of this.
inline constexpr Index kTileUnit = 4 * kMaxLanes;

/// Rows and their basis, with what the kernels would otherwise work out at every pass.
struct RowSource {
  RowSource(const RowBlock& block, const Basis& terms)
      : rows(block),
        basis(terms),
        linear(terms.linear() && terms.size() == terms.first_slope() + block.columns.columns),
        constants_(2 * terms.size()) {
    for (Index j = 0; j < basis.size(); ++j) {
      constants_[j] = basis.terms[j].scale;
      constants_[basis.size() + j] = -basis.terms[j].shift * basis.terms[j].scale;
    }
  }

  /// Term j's factor is x × scales()[j] + offsets()[j]. That rounds once, and cannot overflow as
  /// x − shift could.
  const double* scales() const { return constants_.data(); }
  const double* offsets() const { return constants_.data() + basis.size(); }
  double target_offset() const { return -basis.target_shift * basis.target_scale; }

  /// What HostBackend::audit reports of a row.
  double reported(Loss loss, double margin, double target) const {
    return loss == Loss::squared ? margin - (target * basis.target_scale + target_offset())
                                 : margin;
  }

  RowBlock rows;
  const Basis& basis;
  bool linear;  ///< The terms are all the stored columns, in order.

 private:
  std::vector<double> constants_;
};

}  // namespace talweg::cpu
