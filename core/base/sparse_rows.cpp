#include "core/base/sparse_rows.hpp"

#include <numeric>

#include "talweg/backend/large_vector.hpp"

namespace talweg {

SparseRows::SparseRows(std::span<const LevelPair> pairs, Index rows, Index columns)
    : starts_(rows + 2) {
  constexpr Index kAhead = 16;
  for (const LevelPair& pair : pairs) starts_[pair.first + 2] += pair.value != 0 ? 1 : 0;
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  entries_ = large_vector<Entry>(starts_.back());
  starts_.pop_back();
  for (Index k = 0, count = std::ssize(pairs); k < count; ++k) {
    __builtin_prefetch(&starts_[pairs[std::min(k + 2 * kAhead, count - 1)].first + 1], 1);
    __builtin_prefetch(entries_.data() + starts_[pairs[std::min(k + kAhead, count - 1)].first + 1],
                       1);
    if (pairs[k].value != 0)
      entries_[starts_[pairs[k].first + 1]++] = {pairs[k].second, pairs[k].value};
  }

  std::vector<Index> places(columns, kNone);  // Where each column was last kept.
  Index kept = 0;
  for (Index i = 0, next = 0; i < rows; ++i) {
    for (; next < starts_[i + 1]; ++next) {
      Index& place = places[entries_[next].column];
      if (place >= starts_[i]) {
        entries_[place].value += entries_[next].value;
      } else {
        place = kept++;
        entries_[place] = entries_[next];
      }
    }
    starts_[i + 1] = kept;
  }
  entries_.resize(kept);
}

std::vector<LevelPair> SparseRows::pairs() const {
  std::vector<LevelPair> all;
  all.reserve(entries_.size());
  for (Index i = 0; i < rows(); ++i) {
    for (const Entry& entry : row(i))
      all.push_back({static_cast<std::int32_t>(i), entry.column, entry.value});
  }
  return all;
}

}  // namespace talweg
