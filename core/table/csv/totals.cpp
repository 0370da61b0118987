#include "core/table/csv/totals.hpp"

#include <cmath>
#include <utility>

#include "core/base/across_ranks.hpp"

namespace talweg {

void TotalsFinder::Section::add(const Section& other) {
  sum += other.sum;
  bulk += other.bulk;
  rows += other.rows;
}

// A sheet adds up digits that it does not save, so a total may be a little off.
bool TotalsFinder::Section::matches(double candidate) const {
  return rows > 1 && std::abs(candidate - sum) <= 2e-3 * bulk;
}

TotalsFinder::TotalsFinder(std::span<const Index> labelled, Ranks* ranks)
    : labelled_(labelled),
      ranks_(ranks),
      sections_(1),
      matching_(labelled.size()),
      filled_(labelled.size()) {
  const std::vector<std::size_t> counts = joined(ranks, std::vector{labelled.size()});
  for (int rank = 0; ranks != nullptr && rank < ranks->rank(); ++rank)
    labelled_before_ += counts[rank];
}

void TotalsFinder::add(double number) {
  if (sections_.size() <= labelled_.size() && row_ == labelled_[sections_.size() - 1]) {
    sections_.back().labelled = true;
    sections_.back().total = number;
    sections_.emplace_back();
  } else if (!std::isnan(number)) {
    sections_.back().add({number, std::abs(number), 1});
  }
  ++row_;
}

void TotalsFinder::end_column() {
  Section all;
  std::vector<Section> whole(1);
  for (const Section& section : joined(ranks_, std::exchange(sections_, std::vector<Section>(1)))) {
    all.add(section);
    whole.back().add(section);
    whole.back().total = section.total;
    if (section.labelled) whole.emplace_back();
  }
  row_ = 0;
  for (std::size_t k = 0; k < labelled_.size(); ++k) {
    const Section* above = &whole[labelled_before_ + k];
    if (std::isnan(above->total) || all.bulk == 0) continue;
    ++filled_[k];
    matching_[k] +=
        all.matches(above->total) || above->matches(above->total) || above[1].matches(above->total)
            ? 1
            : 0;
  }
}

std::vector<Index> TotalsFinder::totals() const {
  std::vector<Index> rows;
  for (std::size_t k = 0; k < labelled_.size(); ++k) {
    // Some columns of such a row hold averages. A row with no number at all is no data either.
    if (2 * matching_[k] >= filled_[k]) rows.push_back(labelled_[k]);
  }
  return rows;
}

}  // namespace talweg
