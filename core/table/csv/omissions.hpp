#pragma once

#include <array>

#include "talweg/table.hpp"

namespace talweg {

/// Why a line below the header is no row of the table.
enum class Omission { units, blank, comment, header, total, note };

/// Counts such lines, so that none is left out unseen.
class Omissions {
 public:
  /// `place` is called for only the first of each kind.
  template <class Place>
  void add(Omission kind, Place place, Index lines = 1) {
    Tally& tally = tallies_.at(static_cast<std::size_t>(kind));
    if (tally.lines == 0 && lines > 0) tally.first_place = place();
    tally.lines += lines;
  }

  /// Adds lines that come later.
  Omissions& operator+=(const Omissions& later);

  /// Puts those of all ranks in the table's notices and `rows_dropped`.
  void report(Table& table) const;

 private:
  struct Tally {
    Index lines = 0;
    std::string first_place;
  };

  std::array<Tally, static_cast<std::size_t>(Omission::note) + 1> tallies_;
};

}  // namespace talweg
