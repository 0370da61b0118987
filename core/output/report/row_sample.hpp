#pragma once

#include "core/output/report/figure.hpp"
#include "talweg/talweg.hpp"

namespace talweg::report {

/// As many of a design's rows as are worth drawing, spread evenly through it.
class RowSample {
 public:
  explicit RowSample(const Design& design, Index most = 3000);

  Index size() const { return std::ssize(target_); }
  const std::vector<double>& target() const { return target_; }
  /// Each row's weight, or 1 if it only counts copies.
  const std::vector<double>& precisions() const { return precisions_; }
  /// Says so if these are not all the rows.
  std::string note() const;

  std::vector<double> predictions(const Model& model) const;
  /// The SD of each of a basis's terms.
  std::vector<double> deviations(const Basis& basis) const;
  /// Those times the sizes of the model's weights.
  std::vector<double> term_sizes(const Model& model) const;
  /// Under least squares. Empty if the model has no covariance.
  std::vector<double> leverages(const Model& model) const;

  /// The rest are for a design with one stored column and no offset.
  bool has_one_predictor() const {
    return design_.column_names.size() == 1 && offsets_.empty() && size() > 0;
  }
  Points points() const;
  Points curve(const Model& model) const;
  /// Draws the points, in a frame that a wild curve cannot stretch.
  void draw(Figure& figure) const;

 private:
  void add_columns(const MatrixView& columns, Index row);
  /// A column for each term.
  std::vector<double> term_values(const Basis& basis) const;
  MatrixView view() const {
    const Index columns = std::ssize(design_.column_names);
    if (starts_.empty()) return MatrixView::by_rows(columns_.data(), size(), columns);
    return MatrixView::compressed_rows(columns_.data(), places_.data(), starts_.data(), size(),
                                       columns);
  }

  const Design& design_;
  std::vector<double> columns_;
  std::vector<Index> starts_;  ///< With the next, if the values are compressed.
  std::vector<std::int32_t> places_;
  std::vector<double> target_;
  std::vector<double> offsets_;
  std::vector<double> precisions_;
};

}  // namespace talweg::report
