#pragma once

#include "talweg/model.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Turns predictions into CSV, beside the columns that the table kept verbatim.
class PredictionCsv {
 public:
  PredictionCsv(const Model& model, const ReadOptions& read)
      : labels_(model.labels.names), kept_(read.verbatim), threads_(read.threads) {}

  /// The first call's text starts with the header.
  std::string rows(const Table& table, std::span<const double> predictions);

 private:
  std::string header(std::span<const Column* const> columns) const;
  void append_row(std::string& text, std::span<const Column* const> columns, Index row,
                  double prediction) const;

  const std::vector<std::string>& labels_;
  const std::vector<std::string>& kept_;
  int threads_;
  bool headed_ = false;
};

}  // namespace talweg
