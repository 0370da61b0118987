#include "core/output/report/row_sample.hpp"

#include <fmt/format.h>

#include "core/base/hashing.hpp"
#include "core/base/moments.hpp"

namespace talweg::report {

RowSample::RowSample(const Design& design, Index most) : design_(design) {
  const Index stride = (design.row_count() + most - 1) / most;
  // One row from each stretch, at a place that does not fall in step with periodic data.
  const auto wanted = [&] { return size() * stride + static_cast<Index>(mixed(size()) % stride); };
  Index first = 0;
  design.for_each_block([&](const RowBlock& block) {
    while (wanted() < first + block.columns.rows) {
      const Index row = rows_.emplace_back(wanted()) - first;
      for (Index j = 0; j < block.columns.columns; ++j) columns_.push_back(block.columns(row, j));
      if (!block.offsets.empty()) offsets_.push_back(block.offsets[row]);
      target_.push_back(block.target[row]);
    }
    first += block.columns.rows;
  });
}

std::string RowSample::note() const {
  return size() < design_.row_count()
             ? fmt::format(" {} of the {} rows are drawn.", size(), design_.row_count())
             : "";
}

std::vector<double> RowSample::predictions(const Model& model) const {
  return predict(model, view(), 0, offsets_);
}

std::vector<double> RowSample::deviations() const {
  std::vector<double> result;
  for (Index j = 0; j < design_.terms.size(); ++j) {
    std::vector<double> values(size(), 1.0);
    for (Index k = j; k >= design_.terms.first_slope(); k = design_.terms.terms[k].parent) {
      for (Index i = 0; i < size(); ++i) values[i] *= view()(i, design_.terms.terms[k].column);
    }
    result.push_back(size() > 0 ? Moments::of(values).deviation() : 0);
  }
  return result;
}

Points RowSample::points() const {
  Points points(size());
  for (Index i = 0; i < size(); ++i) points[i] = {columns_[i], target_[i]};
  return points;
}

Points RowSample::curve(const Model& model) const {
  const auto [low, high] = std::ranges::minmax(columns_);
  const std::vector<double> xs = grid(low, high, 300);
  const std::vector<double> ys = predict(model, MatrixView::by_rows(xs.data(), std::ssize(xs), 1));
  Points points(xs.size());
  for (std::size_t k = 0; k < xs.size(); ++k) points[k] = {xs[k], ys[k]};
  return points;
}

void RowSample::draw(Figure& figure) const {
  figure.axes(design_.column_names[0], design_.target_name);
  const auto [low, high] = std::ranges::minmax(target_);
  if (high > low && high - low < 1e150)
    figure.set(fmt::format("yrange [{:.17e}:{:.17e}]", low - 0.12 * (high - low),
                           high + 0.12 * (high - low)));
  figure.add(points(), kDots, "data");
}

}  // namespace talweg::report
