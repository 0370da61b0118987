#include "core/batch/fold_dealer.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <random>

#include "core/base/hashing.hpp"
#include "core/base/option.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// A random permutation of [0, count): a Feistel network, repeated until it lands in the range.
Index shuffled(Index place, Index count, std::uint64_t key) {
  const auto bits = static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(count)));
  const std::uint64_t low_mask = (std::uint64_t{1} << (bits / 2)) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << bits) - 1 - low_mask;
  auto value = static_cast<std::uint64_t>(place);
  do {
    for (std::uint64_t round = 0; round < 2; ++round) {
      value ^= mixed((key + 2 * round) ^ ((value & low_mask) << 8U)) & high_mask;
      value ^= mixed((key + 2 * round + 1) ^ ((value & high_mask) << 8U)) & low_mask;
    }
  } while (value >= static_cast<std::uint64_t>(count));
  return static_cast<Index>(value);
}

}  // namespace

Index copies_of(double count, Index so_far) {
  if (!(count + static_cast<double>(so_far) <= 1e15))
    throw InputError("the counts add up to over 1e15, which is too many copies to deal into folds");
  return static_cast<Index>(count);
}

FoldDealer::FoldDealer(Counts counts, const TuneOptions& options, std::uint64_t seed)
    : counts_(counts),
      folds_(options.folds),
      holdout_(options.holdout.has_value()),
      one_each_(options.leave_one_out),
      seed_(mixed(seed)) {
  const Index rows = counts[0] + counts[1];
  if (rows == 0) throw InputError("every row has weight zero");
  if (one_each_) {
    if (rows < 2 || rows > std::numeric_limits<int>::max())
      throw InputError(
          fmt::format("leaving one out takes from 2 to 2147483647 rows, and there are {}", rows));
    folds_ = static_cast<int>(rows);
  } else if (options.holdout) {
    for (const std::size_t k : {0, 1})
      held_.at(k) = std::llround(*options.holdout * static_cast<double>(counts.at(k)));
    const Index held = held_[0] + held_[1];
    if (held == 0 || held == rows)
      throw InputError(fmt::format("{} holds out {} of the {} rows",
                                   spelt(Option::holdout, fmt::to_string(*options.holdout)), held,
                                   rows));
  } else if (rows < folds_) {
    throw InputError(
        fmt::format("{} is {}, but there are only {} rows", Option::folds, folds_, rows));
  }
}

int FoldDealer::fold_of(std::size_t row_class, Index place) const {
  const Index dealt =
      one_each_ ? place : shuffled(place, counts_.at(row_class), seed_ + 8 * row_class);
  if (holdout_) return dealt < held_.at(row_class) ? 0 : 1;
  return static_cast<int>((dealt + (row_class == 1 ? counts_[0] : 0)) % folds_);
}

Index FoldDealer::copies_in(int fold, std::size_t row_class, Index place, Index copies) const {
  constexpr Index kMaxDealtSingly = 256;
  Index held = 0;
  if (copies <= kMaxDealtSingly) {
    for (Index k = 0; k < copies; ++k) held += fold_of(row_class, place + k) == fold ? 1 : 0;
    return held;
  }
  // A multinomial draw. Equal shares would make every fold a copy of the whole.
  std::mt19937_64 random(mixed(seed_ + row_class) ^ static_cast<std::uint64_t>(place));
  for (int k = 0; k <= fold; ++k) {
    const double share = holdout_ ? static_cast<double>(held_.at(row_class)) /
                                        static_cast<double>(counts_.at(row_class))
                                  : 1.0 / (folds_ - k);
    held = std::binomial_distribution<Index>(copies -= held, share)(random);
  }
  return held;
}

}  // namespace talweg
