#include "core/output/prediction_csv.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/base/threads.hpp"
#include "core/output/csv_field.hpp"
#include "core/table/names.hpp"
#include "talweg/many_fits.hpp"

namespace talweg {

PredictionCsv::PredictionCsv(const Model& model, const ReadOptions& read,
                             const PredictOptions& options)
    : labels_(model.labels.names),
      kept_(read.verbatim),
      threshold_(options.threshold.value_or(0.5)) {
  if (options.interval != Interval::none) headings_.insert(headings_.end(), {"lower", "upper"});
  if (model.set && !model.set->grouping) {
    headings_ = model.set->targets;
    labels_.clear();
  }
  if (model.basis.stacked()) {
    headings_ = labels_;
    for (std::string& heading : headings_) heading.insert(0, "probability_");
  }
  width_ = std::ssize(headings_);
  if (!labels_.empty()) headings_.emplace_back("label");
}

std::vector<const Column*> PredictionCsv::kept_columns(const Table& table) const {
  if (kept_.empty()) return {};
  const ColumnNames names(table);
  std::vector<const Column*> columns(kept_.size());
  for (std::size_t k = 0; k < kept_.size(); ++k) columns[k] = &table.columns[names.at(kept_[k])];
  return columns;
}

std::string PredictionCsv::rows(const Table& table, std::span<const double> predictions) const {
  const std::vector<const Column*> columns = kept_columns(table);
  constexpr Index kPart = 4096;
  std::vector<std::string> parts((table.rows + kPart - 1) / kPart);
  for_each_index(std::ssize(parts), table.threads, [&](Index part) {
    std::string text;
    for (Index row = part * kPart; row < std::min(table.rows, (part + 1) * kPart); ++row)
      append_row(text, columns, row, predictions.subspan(row * width_, width_));
    parts[part] = std::move(text);
  });
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

std::string PredictionCsv::header(const Table& table) const {
  std::string line;
  for (const Column* column : kept_columns(table)) {
    const bool taken = std::ranges::contains(headings_, column->name);
    append_field(line, taken ? column->name + "_kept" : column->name);
    line += ',';
  }
  for (const std::string& heading : headings_) {
    append_field(line, heading);
    line += ',';
  }
  line.back() = '\n';
  return line;
}

void PredictionCsv::append_row(std::string& text, std::span<const Column* const> columns, Index row,
                               std::span<const double> numbers) const {
  for (const Column* column : columns) {
    append_field(text, column->verbatim[row]);
    text += ',';
  }
  for (const double& number : numbers) {
    if (&number != numbers.data()) text += ',';
    if (std::isnan(number)) continue;
    std::array<char, 32> digits{};
    text.append(digits.data(),
                std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
  }
  const double prediction = numbers[0];
  // Most readers would skip an empty line, and lose count of the rows.
  if (std::isnan(prediction) && columns.empty() && headings_.size() == 1) text += "\"\"";
  if (!labels_.empty()) text += ',';
  if (!labels_.empty() && !std::isnan(prediction))
    append_field(text,
                 labels_[labels_.size() > 2 ? std::ranges::max_element(numbers) - numbers.begin()
                         : prediction > threshold_ ? 1
                                                   : 0]);
  text += '\n';
}

}  // namespace talweg
