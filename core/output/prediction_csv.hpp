#pragma once

#include "talweg/predictor.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Turns predictions into CSV, beside the columns that the table kept verbatim.
class PredictionCsv {
 public:
  PredictionCsv(const Model& model, const ReadOptions& read, const PredictOptions& options);

  /// The numbers in a row.
  Index width() const { return width_; }

  std::string header(const Table& table) const;

  std::string rows(const Table& table, std::span<const double> predictions) const;

 private:
  std::vector<const Column*> kept_columns(const Table& table) const;
  void append_row(std::string& text, std::span<const Column* const> columns, Index row,
                  std::span<const double> numbers) const;

  std::vector<std::string> labels_;
  const std::vector<std::string>& kept_;
  std::vector<std::string> headings_{"prediction"};
  Index width_ = 1;
  double threshold_;
};

}  // namespace talweg
