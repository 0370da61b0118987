#include "core/formula/absorption.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/threads.hpp"
#include "core/formula/clusters.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Of one row, or of a level's rows.
struct LevelTally {
  std::uint8_t copies = 0;  ///< 0, 1, or 2 for any more.
  std::uint8_t sides = 0;   ///< A bit for each Family::open_side, from −1.

  LevelTally& operator+=(LevelTally other) {
    copies = static_cast<std::uint8_t>(std::min(copies + other.copies, 2));
    sides |= other.sides;
    return *this;
  }

  bool lacks_optimum() const { return sides == 0b001 || sides == 0b100; }
};

/// The cluster that all of a level's rows lie in.
struct SoleCluster {
  static constexpr int kSeveral = -2;
  int cluster = kNone;

  SoleCluster& operator+=(SoleCluster other) {
    if (other.cluster != kNone)
      cluster = cluster == kNone || cluster == other.cluster ? other.cluster : kSeveral;
    return *this;
  }
};

/// Takes levels out in rounds, until all that are left have two rows and an optimum.
class LevelPeeler {
 public:
  LevelPeeler(const Formula& formula, const TableTerms& terms, const TrainingRows& rows,
              const TargetsOf& targets_of)
      : rows_(rows),
        ranks_(rows.table.ranks.get()),
        family_(family_of(terms.loss)),
        targets_of_(targets_of),
        counts_copies_(!terms.counts.empty()),
        categories_(formula.absorbed.size()) {
    for (const Index k : formula.absorbed) columns_.push_back(formula.variables[k].expression.text);
    for (const std::string& given : terms.cluster) {
      const std::string& name = rows.table.columns[rows.names.at(given)].name;
      ways_.push_back(std::ranges::find(columns_, name) - columns_.begin());
      if (ways_.back() == columns_.size()) columns_.push_back(name);
    }
    numberings_.resize(columns_.size());
    // A table that is in one process's memory is numbered and coded in the same read.
    const bool at_once = ranks_ == nullptr && !rows.table.release;
    rows.for_each([&](const RowSelection& part, std::span<const double> weights) {
      Stretch stretch = read(part, weights, true);
      if (at_once) held_ = std::move(stretch);
    });
    for (Numbering& numbering : numberings_) numbering.share(ranks_);
    for (std::size_t k = 0; k < categories_; ++k)
      exits_.emplace_back(numberings_[k].size(), kStays);
  }

  Absorption run() {
    for (int round = 0; take_out_levels(round); ++round) any_left_ = true;
    Absorption found;
    count_rows(found);
    std::vector<std::string> without_optimum;
    for (std::size_t k = 0; k < categories_; ++k) {
      if (const Index count = std::ranges::count_if(exits_[k], drops); count > 0)
        without_optimum.push_back(fmt::format("{} of {}", count, columns_[k]));
    }
    if (found.dropped_rows > 0) {
      found.notices.push_back(
          fmt::format("dropped {} {} of levels that have no optimum ({}), because in each, {}",
                      found.dropped_rows, found.dropped_rows == 1 ? "row" : "rows",
                      fmt::join(without_optimum, ", "), family_.degenerate));
    }
    return found;
  }

 private:
  /// A level's exit is twice the round in which it left, and one more if it was a singleton. A row
  /// leaves with the first of its levels.
  static constexpr int kStays = std::numeric_limits<int>::max();
  static bool drops(int exit) { return exit % 2 == 0; }

  struct Stretch {
    std::vector<std::vector<int>> codes;  ///< For each column.
    std::vector<LevelTally> tallies;
  };

  Stretch read(const RowSelection& part, std::span<const double> weights, bool numbers) {
    Stretch stretch{std::vector<std::vector<int>>(columns_.size()),
                    std::vector<LevelTally>(part.size(), {1, 0b010})};
    for_each_index(std::ssize(columns_), rows_.table.threads, [&](Index k) {
      std::vector<int>& codes = stretch.codes[k];
      codes.reserve(part.size());
      part.for_each_value(part.column(columns_[k]), [&](double label) {
        if (numbers) numberings_[k].add(label);
        codes.push_back(numberings_[k].find(label));
      });
    });
    const std::vector<double> targets =
        family_.may_lack_optimum() ? targets_of_(part) : std::vector<double>();
    for (std::size_t i = 0; i < targets.size(); ++i)
      stretch.tallies[i].sides =
          static_cast<std::uint8_t>(1 << (family_.open_side(targets[i]) + 1));
    for (std::size_t i = 0; i < weights.size() && counts_copies_; ++i)
      stretch.tallies[i].copies = weights[i] > 1 ? 2 : 1;
    return stretch;
  }

  int exit_of(const Stretch& stretch, std::size_t row) const {
    int exit = kStays;
    for (std::size_t k = 0; k < categories_ && any_left_; ++k)
      exit = std::min(exit, exits_[k][stretch.codes[k][row]]);
    return exit;
  }

  /// Returns false if there were none.
  bool take_out_levels(int round) {
    std::vector<std::vector<LevelTally>> tallies;
    tallies.reserve(categories_);
    for (const std::vector<int>& exits : exits_) tallies.emplace_back(exits.size());
    const auto add = [&](const Stretch& stretch) {
      for_each_index(std::ssize(tallies), rows_.table.threads, [&](Index k) {
        LevelTally* own = tallies[k].data();
        for (std::size_t i = 0; i < stretch.tallies.size(); ++i) {
          if (exit_of(stretch, i) == kStays) own[stretch.codes[k][i]] += stretch.tallies[i];
        }
      });
    };
    held_ ? add(*held_) : rows_.for_each([&](const RowSelection& part, auto weights) {
      add(read(part, weights, false));
    });
    bool any = false;
    counted_levels_.clear();
    for (std::size_t k = 0; k < categories_; ++k) {
      const std::vector<LevelTally> all = merged_each(ranks_, std::move(tallies[k]));
      counted_levels_.push_back(std::ranges::count(all, 2, &LevelTally::copies));
      for (std::size_t level = 0; level < all.size(); ++level) {
        if (all[level].copies != 1 && !all[level].lacks_optimum()) continue;
        exits_[k][level] = 2 * round + (all[level].lacks_optimum() ? 0 : 1);
        any = true;
      }
    }
    return any;
  }

  void count_rows(Absorption& found) {
    std::vector<Index> totals(3);  // Dropped rows, singletons, and all.
    std::vector<std::vector<LevelTally>> clusters;
    std::vector<std::vector<SoleCluster>> soles;  // For each way, of each category's levels.
    for (const std::size_t way : ways_) {
      clusters.emplace_back(numberings_[way].size());
      for (const std::vector<int>& exits : exits_) soles.emplace_back(exits.size());
    }
    const auto add = [&](const RowSelection& part, const Stretch& stretch) {
      totals[2] += part.size();
      for (std::size_t i = 0; i < stretch.tallies.size(); ++i) {
        const int exit = exit_of(stretch, i);
        for (std::size_t w = 0; w < ways_.size() && exit == kStays; ++w) {
          const int cluster = stretch.codes[ways_[w]][i];
          clusters[w][cluster].copies = 1;
          for (std::size_t k = 0; k < categories_; ++k) {
            if (k != ways_[w]) soles[w * categories_ + k][stretch.codes[k][i]] += {cluster};
          }
        }
        if (exit == kStays) continue;
        ++totals[drops(exit) ? 0 : 1];
        if (!drops(exit)) continue;
        found.dropped.resize(rows_.table.rows);
        found.dropped[part.indices()[i]] = true;
      }
    };
    rows_.for_each([&](const RowSelection& part, std::span<const double> weights) {
      held_ ? add(part, *held_) : add(part, read(part, weights, false));
    });
    totals = added(ranks_, std::move(totals));
    if (totals[0] == totals[2])
      throw InputError(
          fmt::format("no level after | has an optimum: in each, {}", family_.degenerate));
    found.dropped_rows = totals[0];
    found.counts = {totals[1], counted_levels_, std::vector<bool>(categories_)};
    for (std::size_t k = 0; k < soles.size(); ++k) {
      if (!std::ranges::contains(merged_each(ranks_, std::move(soles[k])), SoleCluster::kSeveral,
                                 &SoleCluster::cluster))
        found.counts.nested[k % categories_] = true;
    }
    for (std::vector<LevelTally>& way : clusters) {
      const std::vector<LevelTally> all = merged_each(ranks_, std::move(way));
      found.counts.clusters.push_back(std::ssize(all) -
                                      std::ranges::count(all, 0, &LevelTally::copies));
    }
  }

  const TrainingRows& rows_;
  Ranks* ranks_;
  const Family& family_;
  const TargetsOf& targets_of_;
  bool counts_copies_;
  std::size_t categories_;
  std::vector<std::string> columns_;  ///< The categories, and then any other that clusters.
  std::vector<std::size_t> ways_;     ///< Those that cluster.
  std::vector<Numbering> numberings_;
  std::optional<Stretch> held_;
  std::vector<std::vector<int>> exits_;
  bool any_left_ = false;  ///< Some level has.
  std::vector<Index> counted_levels_;
};

}  // namespace

Absorption absorb_levels(const Formula& formula, const TableTerms& terms, const TrainingRows& rows,
                         const TargetsOf& targets_of) {
  return LevelPeeler(formula, terms, rows, targets_of).run();
}

Index AbsorbedCounts::parameters(bool with_nested) const {
  Index count = levels.front() > 0 ? 1 : 0;
  for (std::size_t k = 0; k < levels.size(); ++k)
    count += with_nested || !nested[k] ? std::max<Index>(levels[k] - 1, 0) : 0;
  return count;
}

}  // namespace talweg
