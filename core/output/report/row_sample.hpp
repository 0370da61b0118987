#pragma once

#include "core/output/report/figure.hpp"
#include "talweg/talweg.hpp"

namespace talweg::report {

/// As many of a design's rows as are worth drawing, spread evenly through it.
class RowSample {
 public:
  RowSample(const Design& design, Index most);

  Index size() const { return std::ssize(target_); }
  const std::vector<double>& target() const { return target_; }
  const std::vector<Index>& rows() const { return rows_; }
  /// Says so if these are not all the rows.
  std::string note() const;

  std::vector<double> predictions(const Model& model) const;
  /// Each term's, as written. A coefficient times this does not depend on units.
  std::vector<double> deviations() const;

  /// The rest are for a design with one stored column and no offset.
  bool has_one_predictor() const {
    return design_.column_names.size() == 1 && offsets_.empty() && size() > 0;
  }
  Points points() const;
  Points curve(const Model& model) const;
  /// Draws the points, in a frame that a wild curve cannot stretch.
  void draw(Figure& figure) const;

 private:
  MatrixView view() const {
    return MatrixView::by_rows(columns_.data(), size(), std::ssize(design_.column_names));
  }

  const Design& design_;
  std::vector<Index> rows_;
  std::vector<double> columns_;
  std::vector<double> target_;
  std::vector<double> offsets_;
};

}  // namespace talweg::report
