#pragma once

#include <array>
#include <functional>

#include "talweg/design.hpp"

namespace talweg {

/// Numbers some labels from 0, in the order in which they first come.
class Numbering {
 public:
  /// Gives a new label the next number.
  void add(double label) {
    if (find(label) == kNone) add_new(label);
  }
  /// kNone for a label that was never added.
  int find(double label) const {
    if (!is_small(label)) return slots_[slot_of(label)];
    const auto place = static_cast<std::size_t>(static_cast<int>(label));
    return place < small_.size() ? small_[place] : static_cast<int>(kNone);
  }
  /// Leaves every rank with all the labels, and the same numbers.
  void share(Ranks* ranks);
  Index size() const { return std::ssize(labels_); }
  std::vector<double> sorted_labels() const;

 private:
  /// Most labels are small whole numbers, which need no hashing.
  static bool is_small(double label) {
    return label >= 0 && label < 0x1p22 && label == static_cast<int>(label);
  }
  std::size_t slot_of(double label) const;
  void add_new(double label);

  std::vector<double> labels_;
  std::vector<int> small_;
  Index hashed_ = 0;
  std::vector<int> slots_ = std::vector<int>(64, kNone);  ///< Open addressing, at most half full.
};

/// Turns the labels of one or two ways of clustering into RowBlock::clusters.
class ClusterNumbering {
 public:
  using Labels = std::vector<std::span<const double>>;  ///< For each way, of some rows.
  using Numbers = std::array<std::vector<int>, kMaxClusterings>;
  using Visitor = std::function<void(const Labels&, std::span<const double> weights)>;

  /// `for_each` visits all of this rank's rows. Throws InputError unless there are one or two ways,
  /// each with two clusters or more.
  ClusterNumbering(const std::vector<std::string>& names,
                   const std::function<void(const Visitor&)>& for_each, Ranks* ranks);

  const std::vector<Clustering>& clusterings() const { return clusterings_; }
  /// A label that only rows of weight 0 had gets the number 0.
  Numbers numbers(const Labels& labels) const;

 private:
  double pair_of(int first, int second) const {
    return first * static_cast<double>(ways_[1].size()) + second;
  }

  std::array<Numbering, kMaxClusterings> ways_;
  std::vector<Clustering> clusterings_;
};

inline std::array<std::span<const int>, kMaxClusterings> spans_of(
    const ClusterNumbering::Numbers& numbers) {
  return {numbers[0], numbers[1], numbers[2]};
}

}  // namespace talweg
