#include "core/batch/fold_dealer.hpp"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include "core/base/option.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/error.hpp"

namespace talweg {

Shuffle::Shuffle(Index count, std::uint64_t key)
    : count_(static_cast<std::uint64_t>(count)),
      key_(key),
      low_bits_(static_cast<unsigned>(std::bit_width(count_)) / 2),
      low_mask_((std::uint64_t{1} << low_bits_) - 1),
      high_mask_((std::uint64_t{1} << static_cast<unsigned>(std::bit_width(count_))) - 1 -
                 low_mask_) {
  for (std::size_t round = 0; round < changes_.size() && count_ < (std::uint64_t{1} << 32U);
       ++round) {
    for (std::uint64_t half = 0; half <= 2 * low_mask_ + 1; ++half)
      changes_[round].push_back(static_cast<std::uint32_t>(change(round, half)));
  }
}

/// Even rounds change the high half by the low one, and odd rounds the low by the high.
std::uint64_t Shuffle::change(std::size_t round, std::uint64_t half) const {
  return round % 2 == 0 ? mixed((key_ + round) ^ (half << 8U)) & high_mask_
                        : mixed((key_ + round) ^ (half << low_bits_ << 8U)) & low_mask_;
}

Index Shuffle::operator()(Index place) const {
  auto value = static_cast<std::uint64_t>(place);
  const bool listed = !changes_[0].empty();
  do {
    for (std::size_t round = 0; round < changes_.size(); ++round) {
      const std::uint64_t half = round % 2 == 0 ? value & low_mask_ : value >> low_bits_;
      value ^= listed ? changes_[round][half] : change(round, half);
    }
  } while (value >= count_);
  return static_cast<Index>(value);
}

Index copies_of(double count, Index so_far) {
  if (!(count + static_cast<double>(so_far) <= 1e15))
    throw InputError("the counts add up to over 1e15, which is too many copies to deal into folds");
  return static_cast<Index>(count);
}

FoldDealer::FoldDealer(Counts counts, const TuneOptions& options, std::uint64_t seed)
    : counts_(std::move(counts)),
      folds_(options.folds),
      holdout_(options.holdout.has_value()),
      one_each_(options.leave_one_out),
      seed_(mixed(seed)) {
  Index rows = 0;
  Index held = 0;
  for (const Index count : counts_) {
    shuffles_.emplace_back(count, seed_ + 8 * shuffles_.size());
    before_.push_back(std::exchange(rows, rows + count));
    held +=
        held_.emplace_back(std::llround(options.holdout.value_or(0) * static_cast<double>(count)));
  }
  if (rows == 0) throw InputError("every row has weight zero");
  if (one_each_) {
    if (rows < 2 || rows > std::numeric_limits<int>::max())
      throw InputError(
          fmt::format("leaving one out takes from 2 to 2147483647 rows, and there are {}", rows));
    folds_ = static_cast<int>(rows);
  } else if (options.holdout) {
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
  const Index dealt = one_each_ ? place : shuffles_.at(row_class)(place);
  if (holdout_) return dealt < held_.at(row_class) ? 0 : 1;
  return static_cast<int>((dealt + before_[row_class]) % folds_);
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
