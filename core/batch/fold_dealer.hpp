#pragma once

#include <array>

#include "talweg/tune.hpp"

namespace talweg {

/// A count, as the dealer takes it. Throws InputError if counts so large could add up to too many.
Index copies_of(double count, Index so_far);

/// A random permutation of [0, count): a Feistel network, repeated until it lands in the range.
class Shuffle {
 public:
  Shuffle(Index count, std::uint64_t key);

  Index operator()(Index place) const;

 private:
  std::uint64_t change(std::size_t round, std::uint64_t half) const;

  std::uint64_t count_;
  std::uint64_t key_;
  unsigned low_bits_;
  std::uint64_t low_mask_;
  std::uint64_t high_mask_;
  /// Each round's change for every value of a half, unless those are too many.
  std::array<std::vector<std::uint32_t>, 4> changes_;
};

/// Deals rows into folds of even size at random. A row's fold follows from its class and its place
/// in that class, so no list of rows is held, and ranks agree.
class FoldDealer {
 public:
  /// Of each class.
  using Counts = std::vector<Index>;

  /// A target that is not a label is one class, and a proportion is of class 0 unless it is 1.
  static Counts no_rows(const Levels& labels) {
    return Counts(std::max<std::size_t>(labels.names.size(), 2));
  }

  /// Throws InputError if there are too few rows.
  FoldDealer(Counts counts, const TuneOptions& options, std::uint64_t seed);

  /// A holdout is one fold, and its other rows get the fold 1, which is never held out.
  int folds() const { return holdout_ ? 1 : folds_; }
  int fold_of(std::size_t row_class, Index place) const;
  /// How many a fold holds out of a row's copies, which take the places from `place` on.
  Index copies_in(int fold, std::size_t row_class, Index place, Index copies) const;

 private:
  Counts counts_;
  Counts before_;  ///< In the earlier classes.
  Counts held_;
  int folds_;
  bool holdout_;
  bool one_each_;  ///< Each row is a fold, in order within its class.
  std::uint64_t seed_;
  std::vector<Shuffle> shuffles_;
};

}  // namespace talweg
