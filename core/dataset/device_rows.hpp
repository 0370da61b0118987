#pragma once

#include "talweg/backend/accelerator.hpp"
#include "talweg/design.hpp"

// The only ways in which the host sees rows that are on a card. Each copies them.
namespace talweg {

/// A copy of some rows, in the host's memory.
class HostRows {
 public:
  HostRows(const RowBlock& original, Accelerator& card);
  HostRows(const HostRows&) = delete;
  HostRows& operator=(const HostRows&) = delete;

  RowBlock rows;

 private:
  MatrixView copy(MatrixView matrix, Accelerator& card);

  std::vector<std::vector<double>> storage_;
};

/// The design itself, unless its rows are on a card.
Design on_host(Design design);

/// A vector that goes with these columns. It is copied to `storage` only if they are on a card.
std::span<const double> on_host(std::span<const double> values, const MatrixView& columns,
                                std::vector<double>& storage);

}  // namespace talweg
