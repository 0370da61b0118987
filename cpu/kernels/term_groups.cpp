#include "cpu/kernels/term_groups.hpp"

#include <array>
#include <map>

namespace talweg::cpu {
namespace {

bool is_run(const Basis& basis, const TermGroup& group) {
  const Index first = group.terms.front();
  const Term start = basis.terms[first];
  for (Index step = 0; step < std::ssize(group.terms); ++step) {
    const Index j = group.terms[step];
    if (j != first + step || basis.terms[j] != Term{kNone, start.column + step, 0, start.scale})
      return false;
  }
  return !group.single();
}

void list_children(const RowSource& source, std::span<const Index> parents, TermGroup& group) {
  if (is_run(source.basis, group)) {
    group.run_scale = source.basis.terms[group.terms.front()].scale;
    return;
  }
  const auto column_of = [&](Index j) {
    return static_cast<std::int32_t>(source.basis.terms[j].column);
  };
  std::map<Index, std::vector<Index>> by_parent;
  for (const Index j : group.terms) by_parent[source.basis.terms[j].parent].push_back(j);

  const TermGroup::Child none{static_cast<std::int32_t>(group.terms.front()), 0, 0};
  group.children = {none};
  group.first_parent = parents.front();
  group.by_parent.resize(parents.back() - parents.front() + 1);
  for (const auto& [parent, terms] : by_parent) {
    const auto [low, high] = std::ranges::minmax(terms, {}, column_of);
    const TermGroup::Children list{column_of(low),
                                   static_cast<std::uint32_t>(column_of(high) - column_of(low) + 1),
                                   group.children.size()};
    group.by_parent[parent - group.first_parent] = list;
    group.children.resize(list.start + list.count + 1, none);
    for (const Index j : terms) {
      group.children[list.start + column_of(j) - list.first] = {
          static_cast<std::int32_t>(j), source.scales()[j], source.offsets()[j]};
    }
  }
}

}  // namespace

std::vector<TermGroup> groups_of(const RowSource& source) {
  const Basis& basis = source.basis;
  std::vector<TermGroup> groups;
  if (basis.intercept()) groups.push_back({.terms = {0}});
  std::vector<Index> group_of(basis.size());
  std::map<std::array<Index, 3>, Index> known;
  auto last = known.end();
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    const std::array key{term.parent == kNone ? kNone : group_of[term.parent],
                         source.rows.columns.offset_of(term.column),
                         term.shift != 0 ? term.column : kNone};
    if (last == known.end() || last->first != key)
      last = known.try_emplace(key, std::ssize(groups)).first;
    group_of[j] = last->second;
    if (group_of[j] == std::ssize(groups)) groups.push_back({key[0], key[1], key[2]});
    groups[group_of[j]].terms.push_back(j);
  }
  const std::vector<Index> no_parent{kNone};
  for (TermGroup& group : std::span(groups).subspan(basis.first_slope()))
    list_children(source, group.parent == kNone ? no_parent : groups[group.parent].terms, group);
  return groups;
}

}  // namespace talweg::cpu
