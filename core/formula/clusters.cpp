#include "core/formula/clusters.hpp"

#include <bit>
#include <cmath>

#include "core/base/across_ranks.hpp"
#include "core/base/option.hpp"
#include "talweg/backend/hashing.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {

std::size_t Numbering::slot_of(double label) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = mixed(std::bit_cast<std::uint64_t>(label + 0.0)) & mask;
  while (slots_[slot] != kNone && labels_[slots_[slot]] != label) slot = (slot + 1) & mask;
  return slot;
}

void Numbering::add_new(double label) {
  if (size() == std::numeric_limits<int>::max()) throw InputError("there are too many clusters");
  const auto number = static_cast<int>(size());
  labels_.push_back(label);
  if (is_small(label)) {
    const auto place = static_cast<std::size_t>(label);
    if (place >= small_.size()) small_.resize(std::bit_ceil(place + 1), kNone);
    small_[place] = number;
    return;
  }
  const bool grows = 2 * ++hashed_ > std::ssize(slots_);
  if (grows) slots_.assign(4 * slots_.size(), kNone);
  for (int k = grows ? 0 : number; k <= number; ++k) {
    if (!is_small(labels_[k])) slots_[slot_of(labels_[k])] = k;
  }
}

std::vector<double> Numbering::sorted_labels() const {
  std::vector<double> sorted;
  sorted.reserve(labels_.size());
  for (const int number : small_) {
    if (number != kNone) sorted.push_back(labels_[number]);
  }
  if (hashed_ == 0) return sorted;
  sorted = labels_;
  std::ranges::sort(sorted);
  return sorted;
}

void Numbering::share(Ranks* ranks) {
  if (ranks == nullptr) return;
  const std::vector<double> all = joined(ranks, std::move(labels_));
  *this = {};
  for (const double label : all) add(label);
}

ClusterNumbering::ClusterNumbering(const std::vector<std::string>& names,
                                   const std::function<void(const Visitor&)>& for_each,
                                   Ranks* ranks) {
  if (names.size() > 2 || (names.size() == 2 && names[0] == names[1]))
    throw InputError(fmt::format("{} takes one column, or two different ones", Option::cluster));
  const auto learn = [&](std::size_t way, const std::string& name, auto label_of) {
    Numbering& numbering = ways_.at(way);
    for_each([&](const Labels& labels, std::span<const double> weights) {
      for (std::size_t i = 0; i < labels[0].size(); ++i) {
        if (!weights.empty() && !(weights[i] > 0)) continue;
        const double label = label_of(labels, i);
        if (std::isnan(label)) throw InputError(fmt::format("row {} has no cluster", i + 1));
        numbering.add(label);
      }
    });
    numbering.share(ranks);
    if (numbering.size() < 2)
      throw InputError(fmt::format("{} has only one cluster, and two are needed", name));
    clusterings_.push_back({name, numbering.size()});
  };
  for (std::size_t way = 0; way < names.size(); ++way)
    learn(way, names[way], [way](const Labels& labels, std::size_t i) { return labels[way][i]; });
  if (names.size() < 2) return;
  learn(2, names[0] + ":" + names[1], [this](const Labels& labels, std::size_t i) {
    return pair_of(ways_[0].find(labels[0][i]), ways_[1].find(labels[1][i]));
  });
}

ClusterNumbering::Numbers ClusterNumbering::numbers(const Labels& labels) const {
  Numbers all;
  for (std::size_t way = 0; way < clusterings_.size(); ++way) {
    std::vector<int>& own = all.at(way) = large_vector<int>(labels[0].size());
    const Numbering& numbering = ways_.at(way);
    for (std::size_t i = 0; i < own.size(); ++i)
      own[i] =
          std::max(numbering.find(way < 2 ? labels[way][i] : pair_of(all[0][i], all[1][i])), 0);
  }
  return all;
}

}  // namespace talweg
