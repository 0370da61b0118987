#pragma once

#include "talweg/model.hpp"
#include "talweg/table.hpp"

namespace talweg {

/// Turns predictions into CSV, beside the columns that the table kept verbatim.
class PredictionCsv {
 public:
  PredictionCsv(const Model& model, const ReadOptions& read)
      : labels_(model.labels.names), kept_(read.verbatim) {}

  std::string header(const Table& table) const;

  std::string rows(const Table& table, std::span<const double> predictions) const;

 private:
  std::vector<const Column*> kept_columns(const Table& table) const;
  void append_row(std::string& text, std::span<const Column* const> columns, Index row,
                  double prediction) const;

  const std::vector<std::string>& labels_;
  const std::vector<std::string>& kept_;
};

}  // namespace talweg
