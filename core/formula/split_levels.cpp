#include "core/formula/split_levels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

namespace talweg {
namespace {

/// A bit for each of a term's categories.
using Subset = std::uint32_t;

/// Large categories may have a few terms for each level, but not all their combinations.
Index term_limit(const Recipe& recipe) {
  Index levels = 0;
  for (const Levels& each : recipe.levels) levels += std::ssize(each.names);
  return std::clamp(4 * levels, kMaxTerms, kMaxStoredTerms);
}

/// One term's products. A cell is a level of each of its categories, and its pattern is the subset
/// of them that are off their baselines. The cell is redundant if an earlier term spans the product
/// of that subset with the term's numeric part.
class TermSplitter {
 public:
  TermSplitter(const Monomial& term, Recipe& recipe) : term_(term), recipe_(recipe) {
    for (std::size_t k = 0; k < term.size(); ++k) {
      const Variable& variable = recipe.variables[term[k].variable];
      if (variable.spline) splines_.push_back(k);
      if (variable.category && level_count(k) > 1) categories_.push_back(k);
      if (variable.category && level_count(k) == 1) term_[k].level = 0;
    }
    require_term_count(std::ldexp(1.0, static_cast<int>(categories_.size())));
  }

  /// Adds what the term spans to `spanned`.
  std::vector<Monomial> split(const TrainingRows& rows, std::set<Monomial>& spanned) {
    std::vector<bool> redundant(Subset{1} << categories_.size());
    Subset outer = 0;
    for (Subset subset = 0; subset < redundant.size(); ++subset) {
      redundant[subset] = !spanned.insert(margin(subset)).second;
      if (redundant[subset]) outer |= subset;
    }
    const bool nested = categories_.size() > 1 && (outer == 0 || redundant[outer]);
    std::vector<Monomial> products =
        nested ? nested_cells(rows, outer, redundant[outer]) : crossed_cells(redundant);
    for (const std::size_t k : splines_) {
      require_term_count(static_cast<double>(products.size()) *
                         static_cast<double>(level_count(k)));
      std::vector<Monomial> split;
      for (Index function = 0; function < level_count(k); ++function) {
        for (const Monomial& product : products) split.emplace_back(product)[k].level = function;
      }
      products = std::move(split);
    }
    // As in R, the first variable changes fastest.
    std::ranges::sort(products, [](const Monomial& a, const Monomial& b) {
      return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
    });
    return products;
  }

 private:
  Index level_count(std::size_t k) const {
    return std::ssize(recipe_.levels[term_[k].variable].names);
  }
  Index baseline(std::size_t k) const { return recipe_.baseline_levels[term_[k].variable]; }

  /// The numeric part, times those categories.
  Monomial margin(Subset subset) const {
    Monomial part;
    for (const Power& power : term_) {
      if (!recipe_.variables[power.variable].category) part.push_back(power);
    }
    for (std::size_t c = 0; c < categories_.size(); ++c) {
      if ((subset >> c & 1U) != 0) part.push_back(term_[categories_[c]]);
    }
    return part;
  }

  /// Of a cell, as the sum of its levels, each times the counts of those before it.
  Monomial cell_at(Index code) const {
    Monomial cell = term_;
    for (const std::size_t k : categories_) {
      cell[k].level = code % level_count(k);
      code /= level_count(k);
    }
    return cell;
  }

  Index cell_count(double most_per_term) const {
    double count = 1;
    for (const std::size_t k : categories_) count *= static_cast<double>(level_count(k));
    if (const Index limit = term_limit(recipe_); count > most_per_term * static_cast<double>(limit))
      require_term_count(count, limit);
    return static_cast<Index>(count);
  }

  std::vector<Monomial> crossed_cells(const std::vector<bool>& redundant) {
    std::vector<Monomial> cells;
    for (Index code = 0, count = cell_count(2); code < count; ++code) {
      Monomial cell = cell_at(code);
      Subset pattern = 0;
      for (std::size_t c = 0; c < categories_.size(); ++c) {
        if (cell[categories_[c]].level != baseline(categories_[c])) pattern |= Subset{1} << c;
      }
      if (!redundant[pattern]) {
        cells.push_back(std::move(cell));
      } else if (categories_.size() == 1 && !redundant.back()) {
        note_baseline(cell, 0);
      }
    }
    return cells;
  }

  /// Those that have rows. If the `outer` categories are spanned, each of their own cells loses the
  /// one that is nearest the baselines.
  std::vector<Monomial> nested_cells(const TrainingRows& rows, Subset outer, bool spanned) {
    std::vector<Index> variables;
    variables.reserve(categories_.size());
    for (const std::size_t k : categories_) variables.push_back(term_[k].variable);
    const Index count = cell_count(100);
    const std::vector<Index> seen = rows.cells(recipe_, variables);
    if (std::ssize(seen) < count) recipe_.cells[variables] = seen;
    require_term_count(static_cast<double>(seen.size()));

    std::vector<Monomial> cells;
    std::map<std::vector<Index>, std::pair<std::vector<Index>, Monomial>> nearest;
    for (const Index code : seen) {
      const Monomial& cell = cells.emplace_back(cell_at(code));
      std::vector<Index> group;
      std::vector<Index> order;
      for (std::size_t c = 0; c < categories_.size(); ++c) {
        const Index level = cell[categories_[c]].level;
        ((outer >> c & 1U) != 0 ? group : order)
            .push_back(level == baseline(categories_[c]) ? kNone : level);
      }
      const auto [entry, fresh] = nearest.try_emplace(group, order, cell);
      if (!fresh && order < entry->second.first) entry->second = {order, cell};
    }
    if (!spanned) return cells;
    std::set<Monomial> dropped;
    std::set<std::vector<Index>> orders;
    for (const auto& entry : nearest) {
      orders.insert(entry.second.first);
      dropped.insert(entry.second.second);
    }
    std::erase_if(cells, [&](const Monomial& cell) { return dropped.contains(cell); });
    if (!cells.empty()) note_baseline(*dropped.begin(), outer, orders.size() > 1);
    return cells;
  }

  void note_baseline(const Monomial& cell, Subset outer, bool varies = false) {
    std::vector<std::string> inner_names;
    std::vector<std::string> outer_names;
    std::vector<std::string> levels;
    for (std::size_t c = 0; c < categories_.size(); ++c) {
      const Power& power = cell[categories_[c]];
      const bool is_outer = (outer >> c & 1U) != 0;
      (is_outer ? outer_names : inner_names).push_back(recipe_.variables[power.variable].label());
      if (!is_outer) levels.push_back(recipe_.levels[power.variable].names[power.level]);
    }
    const std::string name = fmt::format("{}", fmt::join(inner_names, ":"));
    if (std::ranges::contains(recipe_.baselines, name, &Baseline::variable)) return;
    recipe_.baselines.push_back(
        {name, varies ? fmt::format("the first in each {}", fmt::join(outer_names, ":"))
                      : fmt::format("{}", fmt::join(levels, ":"))});
  }

  Monomial term_;
  Recipe& recipe_;
  std::vector<std::size_t> categories_;  ///< Places in the term, of those with several levels.
  std::vector<std::size_t> splines_;
};

}  // namespace

std::vector<Monomial> split_levels(const Formula& formula, const TrainingRows& rows,
                                   Recipe& recipe) {
  if (std::ranges::all_of(recipe.levels, [](const Levels& levels) { return levels.names.empty(); }))
    return formula.terms;
  std::set<Monomial> spanned;
  if (formula.intercept) spanned.emplace();
  const Index limit = term_limit(recipe);
  std::vector<Monomial> monomials;
  for (const Monomial& term : formula.terms) {
    monomials.append_range(TermSplitter(term, recipe).split(rows, spanned));
    require_term_count(static_cast<double>(monomials.size() + (formula.intercept ? 1 : 0)), limit);
  }
  return monomials;
}

}  // namespace talweg
