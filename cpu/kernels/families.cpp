#include "cpu/kernels/families.hpp"

#include <array>
#include <map>

namespace talweg::cpu {
namespace {

void list_children(const RowSource& source, std::span<const Index> parents, Family& family) {
  const auto column_of = [&](Index j) {
    return static_cast<std::int32_t>(source.basis.terms[j].column);
  };
  std::map<Index, std::vector<Index>> by_parent;
  for (const Index j : family.terms) by_parent[source.basis.terms[j].parent].push_back(j);

  const Family::Child none{static_cast<std::int32_t>(family.terms.front()), 0, 0};
  family.children = {none};
  family.first_parent = parents.front();
  family.by_parent.resize(parents.back() - parents.front() + 1);
  for (const auto& [parent, terms] : by_parent) {
    const auto [low, high] = std::ranges::minmax(terms, {}, column_of);
    const Family::Children list{column_of(low),
                                static_cast<std::uint32_t>(column_of(high) - column_of(low) + 1),
                                family.children.size()};
    family.by_parent[parent - family.first_parent] = list;
    family.children.resize(list.start + list.count + 1, none);
    for (const Index j : terms) {
      family.children[list.start + column_of(j) - list.first] = {
          static_cast<std::int32_t>(j), source.scales()[j], source.offsets()[j]};
    }
  }
}

}  // namespace

std::vector<Family> families_of(const RowSource& source) {
  const Basis& basis = source.basis;
  std::vector<Family> families;
  if (basis.intercept()) families.push_back({.terms = {0}});
  std::vector<Index> family_of(basis.size());
  std::map<std::array<Index, 3>, Index> known;
  for (Index j = basis.first_slope(); j < basis.size(); ++j) {
    const Term& term = basis.terms[j];
    const std::array key{term.parent == kNone ? kNone : family_of[term.parent],
                         source.rows.columns.offset_of(term.column),
                         term.shift != 0 ? term.column : kNone};
    family_of[j] = known.emplace(key, std::ssize(families)).first->second;
    if (family_of[j] == std::ssize(families)) families.push_back({key[0], key[1], key[2]});
    families[family_of[j]].terms.push_back(j);
  }
  const std::vector<Index> no_parent{kNone};
  for (Family& family : std::span(families).subspan(basis.first_slope()))
    list_children(source, family.parent == kNone ? no_parent : families[family.parent].terms,
                  family);
  return families;
}

}  // namespace talweg::cpu
