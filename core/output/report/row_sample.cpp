#include "core/output/report/row_sample.hpp"

#include <fmt/format.h>

#include "core/base/moments.hpp"
#include "core/dataset/backends.hpp"
#include "core/inference/covariance.hpp"
#include "core/output/text_table.hpp"
#include "talweg/backend/anchored_terms.hpp"
#include "talweg/backend/hashing.hpp"

namespace talweg::report {

RowSample::RowSample(const Design& design, Index most) : design_(design) {
  constexpr Index kMostValues = 4'000'000;
  if (design.rows.columns.sparse() && design.terms.size() > 5000) starts_ = {0};
  most = std::min(
      most,
      std::max<Index>(100, kMostValues / (starts_.empty() ? design.terms.size()
                                                          : design.rows.columns.row_entries())));
  const Index stride = (design.row_count() + most - 1) / most;
  // One row from each stretch, at a place that does not fall in step with periodic data.
  const auto wanted = [&] { return size() * stride + static_cast<Index>(mixed(size()) % stride); };
  Index first = 0;
  design.for_each_block([&](const RowBlock& block) {
    while (wanted() < first + block.columns.rows) {
      const Index row = wanted() - first;
      add_columns(block.columns, row);
      if (!block.offsets.empty()) offsets_.push_back(block.offsets[row]);
      precisions_.push_back(design.counts ? 1 : block.weight(row));
      target_.push_back(block.target[row]);
    }
    first += block.columns.rows;
  });
}

void RowSample::add_columns(const MatrixView& columns, Index row) {
  for (Index j = 0; j < columns.columns && starts_.empty(); ++j)
    columns_.push_back(columns(row, j));
  if (starts_.empty()) return;
  std::vector<RowEntry> entries;
  for (const auto& [column, value] : sorted_row(columns, row, entries)) {
    places_.push_back(column);
    columns_.push_back(value);
  }
  starts_.push_back(std::ssize(columns_));
}

std::string RowSample::note() const {
  return size() < design_.row_count()
             ? fmt::format(" The points are a sample: {} of the {} rows.", format_count(size()),
                           format_count(design_.row_count()))
             : "";
}

std::vector<double> RowSample::predictions(const Model& model) const {
  return predict(model, view(), 0, offsets_);
}

std::vector<double> RowSample::term_values(const Basis& basis) const {
  std::vector<double> values(size() * basis.size(), 1.0);
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    for (Index i = 0; i < size(); ++i) {
      values[j * size() + i] = (term.parent == kNone ? 1 : values[term.parent * size() + i]) *
                               (view()(i, term.column) - term.shift) * term.scale;
    }
  }
  return values;
}

std::vector<double> RowSample::deviations(const Basis& basis) const {
  std::vector<double> result(basis.size());
  if (!starts_.empty() && size() > 0) {
    const Sums sums =
        open_cpu(0)->load(RowBlock{view()})->evaluate({basis, {}, {}}, {SecondOrder::moments});
    const auto rows = static_cast<double>(size());
    for (Index j = 0; j < basis.size(); ++j)
      result[j] = std::sqrt(
          std::max(sums.term_squares[j].hi / rows - std::pow(sums.term_sums[j].hi / rows, 2), 0.0));
    return result;
  }
  const std::vector<double> values = term_values(basis);
  for (Index j = 0; j < basis.size() && size() > 0; ++j)
    result[j] = Moments::of(std::span(values).subspan(j * size(), size())).deviation();
  return result;
}

std::vector<double> RowSample::term_sizes(const Model& model) const {
  std::vector<double> sizes = deviations(model.basis);
  // A level that the sample lacks still has an effect.
  for (std::size_t j = 0; j < sizes.size(); ++j)
    sizes[j] = std::abs(model.weights[j]) * std::max(sizes[j], 1e-30);
  return sizes;
}

std::vector<double> RowSample::leverages(const Model& model) const {
  if (!model.covariance || model.loss != Loss::squared) return {};
  const std::vector<double> values = term_values(model.basis);
  const Eigen::MatrixXd whitened =
      product(model.covariance->root,
              Eigen::MatrixXd::Map(values.data(), size(), model.basis.size()).transpose(), 0);
  std::vector<double> result(size());
  for (Index i = 0; i < size(); ++i) result[i] = precisions_[i] * whitened.col(i).squaredNorm();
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
  figure.space_ticks("x", columns_, 5);
  figure.add(points(), kDots, "data");
}

}  // namespace talweg::report
