#include "core/objective/level_terms.hpp"

#include <map>

namespace talweg {
namespace {

struct LevelGroups {
  LevelTerms terms;
  Index count = 0;
  bool have_products = false;
};

LevelGroups group_levels(const Design& design, const std::vector<bool>& is_level) {
  const Basis& basis = design.terms;
  std::map<std::pair<Index, Index>, Index> known;  // By the parent's group, and the slot.
  auto last = known.end();
  std::vector<Index> group_of(basis.size(), kNone);
  std::vector<Index> level_counts;  // 0 for a group of the border.
  LevelGroups found;
  if (basis.intercept()) found.terms.border.push_back(0);
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    const std::pair<Index, Index> key(term.parent == kNone ? kNone : group_of[term.parent],
                                      design.rows.columns.slot_of[term.column]);
    if (last == known.end() || last->first != key) {
      last = known.try_emplace(key, std::ssize(known)).first;
      level_counts.resize(known.size());
    }
    group_of[j] = last->second;
    if (is_level[term.column] || (key.first != kNone && level_counts[key.first] > 0)) {
      found.count += level_counts[group_of[j]]++ == 0 ? 1 : 0;
      found.have_products = found.have_products || term.parent != kNone;
    } else {
      found.terms.border.push_back(j);
    }
  }
  const Index largest = std::ranges::max_element(level_counts) - level_counts.begin();
  found.terms.in_largest_group.resize(basis.size());
  for (Index j = 0; j < basis.size(); ++j) found.terms.in_largest_group[j] = group_of[j] == largest;
  return found;
}

}  // namespace

std::vector<bool> level_columns(const Design& design, Index most) {
  const MatrixView& matrix = design.rows.columns;
  std::vector<bool> levels(matrix.columns);
  if (!matrix.sparse() || matrix.compressed()) return levels;
  std::vector<Index> counts(matrix.slots);
  for (Index j = 0; j < matrix.columns; ++j) ++counts[matrix.slot_of[j]];
  for (Index j = 0; j < matrix.columns; ++j)
    levels[j] = counts[matrix.slot_of[j]] > most || j >= matrix.columns - design.absorbed_terms;
  return levels;
}

std::optional<LevelTerms> level_terms(const Problem& problem) {
  // Each row has an entry for each pair of groups, and each level one for each term of the border.
  constexpr Index kMaxGroups = 8;
  constexpr Index kMaxBorder = 1000;
  constexpr Index kMaxEntries = 30'000'000;
  const Design& design = problem.design;
  const bool absorbs = design.absorbed_terms > 0;
  const bool penalised = problem.penalty.active();
  if (design.rows.columns.compressed() ||
      (!absorbs && penalised && !(problem.penalty.quadratic() && problem.penalty.uniform())))
    return std::nullopt;
  if (absorbs && penalised)
    return group_levels(design, level_columns(design, problem.size())).terms;
  // Small categories stay in the border while there is room, since it has standard errors.
  for (const Index most : {999, 64, 8, 1}) {
    LevelGroups groups = group_levels(design, level_columns(design, most));
    const Index border = std::ssize(groups.terms.border);
    const bool roomy = border <= kMaxBorder && border * problem.size() <= kMaxEntries;
    if (groups.count == 0 || (!roomy && most > 1)) continue;
    if (absorbs || (border <= kMaxBorder && groups.count <= kMaxGroups &&
                    !(penalised && groups.have_products)))
      return std::move(groups.terms);
  }
  return std::nullopt;
}

Basis part_of(const Basis& basis, std::span<const Index> terms) {
  Basis part{{}, basis.target_shift, basis.target_scale};
  part.terms.reserve(terms.size());
  for (const Index j : terms) {
    Term& term = part.terms.emplace_back(basis.terms[j]);
    if (term.parent != kNone)
      term.parent = std::ranges::lower_bound(terms, term.parent) - terms.begin();
  }
  return part;
}

Objective border_objective(const Problem& problem, const Objective& whole,
                           std::span<const Index> border) {
  Objective part(problem, part_of(whole.basis, border), !whole.coordinates.trivial());
  part.terms.reserve(border.size());
  for (const Index j : border) part.terms.push_back(whole.terms[j]);
  part.loss = whole.loss;
  return part;
}

}  // namespace talweg
