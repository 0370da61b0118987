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

/// The same rows, with any columns that are on a card left there, and the rest on the host. It
/// borrows the original.
class HostVectors {
 public:
  explicit HostVectors(const RowBlock& original);

  RowBlock rows;

 private:
  std::shared_ptr<const HostRows> copy_;
};

}  // namespace talweg
