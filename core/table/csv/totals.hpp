#pragma once

#include "talweg/matrix_view.hpp"
#include "talweg/ranks.hpp"

namespace talweg {

/// Finds which of some labelled rows hold sums: of all other rows, or of the rows since the last
/// labelled one, or up to the next.
class TotalsFinder {
 public:
  TotalsFinder(std::span<const Index> labelled, Ranks* ranks);

  /// A column's number in its next row, or NaN.
  void add(double number);
  void end_column();

  std::vector<Index> totals() const;

 private:
  /// The rows above a labelled one.
  struct Section {
    double sum = 0;
    double bulk = 0;
    Index rows = 0;
    bool labelled = false;  ///< False for a rank's last rows.
    double total = 0;       ///< What the labelled row holds.

    void add(const Section& other);
    bool matches(double candidate) const;
  };

  std::span<const Index> labelled_;
  Ranks* ranks_;
  std::size_t labelled_before_ = 0;  ///< On earlier ranks.
  Index row_ = 0;
  std::vector<Section> sections_;
  std::vector<int> matching_;
  std::vector<int> filled_;
};

}  // namespace talweg
