#include "core/formula/grouping.hpp"

#include <chrono>
#include <format>
#include <unordered_set>

#include "core/base/across_ranks.hpp"
#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/table/cells.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

constexpr double kMaxWhole = 0x1p52;
constexpr Index kGroupedPart = 65536;

bool is_whole(double number) {
  return std::abs(number) < kMaxWhole && static_cast<double>(static_cast<Index>(number)) == number;
}

/// The different numbers among many. Whole ones near the first are marked, which is quicker than
/// hashing them.
class DistinctNumbers {
 public:
  void add(double number) {
    if (is_whole(number)) {
      if (marks_.empty()) {
        marks_.resize(2 * kNear);
        first_ = static_cast<Index>(number) - kNear;
      }
      const auto distance = static_cast<std::size_t>(static_cast<Index>(number) - first_);
      if (distance < 2 * kNear) {
        marks_[distance] = Mark::seen;
        return;
      }
    }
    others_.insert(number + 0.0);
  }

  std::vector<double> sorted(Ranks* ranks) const {
    std::vector<double> all(std::from_range, others_);
    for (auto mark = marks_.begin();
         (mark = std::find(mark, marks_.end(), Mark::seen)) != marks_.end(); ++mark)
      all.push_back(static_cast<double>(first_ + (mark - marks_.begin())));
    all = joined(ranks, std::move(all));
    std::ranges::sort(all);
    all.erase(std::ranges::unique(all).begin(), all.end());
    return all;
  }

 private:
  static constexpr Index kNear = Index{1} << 20;

  /// Not a char, whose every store would make the loop read the other members again.
  enum class Mark : bool { unseen, seen };

  Index first_ = 0;
  std::vector<Mark> marks_;
  std::unordered_set<double> others_;
};

/// Where each text of a column is among a key's numbers. One that is no number is a new group.
std::vector<int> numbered_levels(const Column& column, const NumberIndex& numbers) {
  std::vector<int> found;
  found.reserve(column.levels.size());
  for (const std::string& text : column.levels) {
    const std::optional<Amount> with_point = parse_amount(text, '.');
    const std::optional<Amount> with_comma = parse_amount(text, ',');
    // A column of texts does not record whether 1,500 is under 2 or over 1,000.
    if (with_point && with_comma && with_point->value != with_comma->value)
      throw InputError(column.fault);
    found.push_back(numbers.find(with_point.value_or(with_comma.value_or(Amount{NAN})).value));
  }
  return found;
}

}  // namespace

std::string Grouping::Key::label(Index level) const {
  if (levels.numbers.empty()) return levels.names[level];
  const double number = levels.numbers[level];
  if (!dates)
    return is_whole(number) ? std::to_string(static_cast<Index>(number)) : fmt::to_string(number);
  using std::chrono::milliseconds;
  const std::chrono::sys_time<milliseconds> time(milliseconds(std::llround(number * 86'400'000)));
  return is_whole(number) ? std::format("{:%F}", time) : std::format("{:%F %T}", time);
}

Index Grouping::level(Index group, std::size_t key) const {
  auto code = static_cast<Index>(codes[group]);
  for (std::size_t later = keys.size() - 1; later > key; --later) code /= keys[later].size();
  return code % keys[key].size();
}

bool has_many_fits(const TableTerms& terms) {
  return !terms.by.empty() || !terms.more_targets.empty() ||
         (!terms.formula.empty() && parse_formula(terms.formula).target.is_call("cbind"));
}

NumberIndex::NumberIndex(std::span<const double> sorted) {
  const int count = static_cast<int>(sorted.size());
  if (count > 0 && std::ranges::all_of(sorted, is_whole) &&
      sorted.back() - sorted.front() < 16.0 * count + 1e4) {
    first_ = static_cast<Index>(sorted.front());
    by_distance_.assign(static_cast<Index>(sorted.back()) - first_ + 1, kNone);
    for (int k = 0; k < count; ++k) by_distance_[static_cast<Index>(sorted[k]) - first_] = k;
  } else {
    for (int k = 0; k < count; ++k) by_value_.emplace(sorted[k], k);
  }
}

int NumberIndex::find(double number) const {
  if (!is_whole(number)) return find_by_value(number);
  const auto distance = static_cast<std::size_t>(static_cast<Index>(number) - first_);
  return distance < by_distance_.size() ? by_distance_[distance] : find_by_value(number);
}

int NumberIndex::find_by_value(double number) const {
  const auto found = by_value_.find(number);
  return found == by_value_.end() ? int{kNone} : found->second;
}

GroupFinder::GroupFinder(std::shared_ptr<const Grouping> grouping)
    : grouping_(std::move(grouping)), codes_(grouping_->codes) {
  for (const Grouping::Key& key : grouping_->keys) levels_.emplace_back(key.levels.numbers);
}

std::vector<double> GroupFinder::codes_of(const RowSelection& rows) const {
  std::vector<double> codes(rows.size());
  for (std::size_t k = 0; k < levels_.size(); ++k) {
    const Grouping::Key& key = grouping_->keys[k];
    const Column& column = rows.column(key.column);
    const auto base = static_cast<double>(key.size());
    const auto append = [base, code = codes.begin()](double level) mutable {
      *code = level >= 0 ? *code * base + level : NAN;
      ++code;
    };
    if (key.levels.numbers.empty() && column.levels != key.levels.names) {
      std::ranges::for_each(rows.level_codes(column, key.levels), append);
    } else if (key.levels.numbers.empty()) {
      rows.for_each_value(column, append);
    } else if (column.kind == ColumnKind::text) {
      const std::vector<int> found = numbered_levels(column, levels_[k]);
      rows.for_each_value(column, [&found, next = append](double level) mutable {
        next(found[static_cast<std::size_t>(level)]);
      });
    } else {
      rows.for_each_value(column, [&index = levels_[k], next = append](double value) mutable {
        next(index.find(value));
      });
    }
  }
  return codes;
}

std::vector<int> GroupFinder::groups_of(const RowSelection& rows, int threads) const {
  // Each part pays for matching the levels of texts.
  const Index part = std::max(kGroupedPart, 32 * std::ssize(grouping_->keys.front().levels.names));
  std::vector<int> groups = large_vector<int>(rows.size());
  for_each_index((rows.size() + part - 1) / part, threads, [&](Index k) {
    std::ranges::transform(codes_of(rows.part(k * part, std::min(part, rows.size() - k * part))),
                           groups.begin() + k * part,
                           [&](double code) { return codes_.find(code); });
  });
  return groups;
}

Grouping learn_grouping(const std::vector<std::string>& columns, const TrainingRows& rows) {
  Ranks* ranks = rows.table.ranks.get();
  Grouping grouping;
  double combinations = 1;
  for (const std::string& name : columns) {
    const Column& column = rows.table.columns[rows.names.at(name)];
    Grouping::Key key{
        column.name, {column.levels, {}}, column.notation.form == Notation::Form::date};
    if (column.kind != ColumnKind::text) {
      DistinctNumbers numbers;
      rows.for_each([&](const RowSelection& stretch, std::span<const double>) {
        stretch.for_each_value(column, [&](double value) { numbers.add(value); });
      });
      key.levels = {{}, numbers.sorted(ranks)};
    }
    combinations *= static_cast<double>(key.size());
    grouping.keys.push_back(std::move(key));
  }
  if (combinations > kMaxWhole)
    throw InputError(fmt::format("the columns of {} have too many combinations", Option::by));
  if (columns.size() == 1 && grouping.keys[0].levels.names.empty()) {
    grouping.codes.resize(grouping.keys[0].size());
    std::iota(grouping.codes.begin(), grouping.codes.end(), 0.0);
    return grouping;
  }
  const GroupFinder finder(std::make_shared<Grouping>(grouping));
  DistinctNumbers codes;
  rows.for_each([&](const RowSelection& stretch, std::span<const double>) {
    for (const double code : finder.codes_of(stretch)) codes.add(code);
  });
  grouping.codes = codes.sorted(ranks);
  return grouping;
}

}  // namespace talweg
