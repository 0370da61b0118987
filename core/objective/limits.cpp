#include "core/objective/limits.hpp"

#include <map>

#include "core/base/option.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/recipe.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

/// Absorbed levels have neither a penalty nor bounds.
Index listed_size(const Design& design) { return design.terms.size() - design.absorbed_terms; }

/// Finds the terms that a name stands for.
class TermNames {
 public:
  explicit TermNames(const Design& design) : design_(design) {
    const std::vector<Term>& terms = design.terms.terms;
    for (Index j = design.absorbed_terms > 0 ? 1 : 0; j < listed_size(design); ++j) {
      own_[design.term_names[j]].push_back(j);
      for (Index k = j; k != kNone && terms[k].column != kNone; k = terms[k].parent)
        add_variables(terms[k].column, j);
    }
  }

  bool knows(const std::string& name) const {
    return own_.contains(name) || shared_.contains(name);
  }

  /// Calls give(term, entry) for each term of each entry. A term's own entry comes after those of
  /// its variables.
  template <class Entry, class Give>
  void for_each_term(const std::vector<Entry>& entries, Give give) const {
    const Index first = design_.terms.first_slope();
    if (entries.empty()) return;
    for (Index j = first; j < listed_size(design_) && entries[0].term.empty(); ++j) {
      if (const Index k = entries.size() == 1 ? 0 : j - first; k < std::ssize(entries))
        give(j, entries[k]);
    }
    for (const auto* names : {&shared_, &own_}) {
      for (const Entry& entry : entries) {
        const auto found = names->find(entry.term);
        if (found == names->end() || (names == &shared_ && own_.contains(entry.term))) continue;
        for (const Index j : found->second) give(j, entry);
      }
    }
  }

 private:
  /// A variable goes by its own name, such as log(x), and by those of its columns.
  void add_variables(Index column, Index term) {
    const Recipe* recipe = design_.recipe.get();
    if (recipe == nullptr || recipe->features > 0)
      return shared_[design_.column_names[column]].push_back(term);
    for (const Power& power : recipe->columns[column]) {
      const Variable& variable = recipe->variables[power.variable];
      shared_[variable.label()].push_back(term);
      for_each_data_node(variable.expression, [&](const Expression& node) {
        if (node.kind == Expression::Kind::name) shared_[node.text].push_back(term);
      });
    }
  }

  const Design& design_;
  std::map<std::string, std::vector<Index>> own_;
  std::map<std::string, std::vector<Index>> shared_;
};

template <class Entry>
void require_known(const Design& design, const TermNames& names, const std::vector<Entry>& entries,
                   Option option) {
  const Index slopes = design.terms.size() - design.terms.first_slope();
  if (entries.size() > 1 && entries[0].term.empty()) {
    if (design.recipe)
      throw InputError(fmt::format("with a table, {} must name its terms", option));
    if (std::ssize(entries) != slopes) {
      throw InputError(fmt::format("{} has {} values, but there are {} terms{}", option,
                                   entries.size(), slopes,
                                   design.terms.intercept() ? " besides the intercept" : ""));
    }
  }
  for (const Entry& entry : entries) {
    if (entry.term.empty() || names.knows(entry.term)) continue;
    throw InputError(fmt::format("{} names '{}', which is no term or variable; the terms are {}",
                                 option, entry.term, listed(design.term_names)));
  }
}

template <class Entry>
void require_all_or_none_named(const std::vector<Entry>& entries, Option option) {
  const auto unnamed = std::ranges::count(entries, "", &Entry::term);
  if (unnamed > 0 && unnamed < std::ssize(entries))
    throw InputError(fmt::format("{} must name the term of each value, or of none", option));
}

std::string for_term(const std::string& name) { return name.empty() ? "" : " for " + name; }

}  // namespace

Penalty penalty_for(const Design& design, const FitOptions& options) {
  Penalty penalty{options.lambda, options.p, options.l1_ratio};
  if (!has_limits(options)) return penalty;
  const TermNames names(design);
  const Index size = design.terms.size();
  const Index first = design.terms.first_slope();
  std::vector factors(size, 1.0);
  names.for_each_term(options.penalty_factors, [&](Index j, const PenaltyFactor& entry) {
    if (j >= first) {
      factors[j] = entry.factor;
    } else if (entry.factor != 0) {
      throw InputError(fmt::format("{} cannot penalise the intercept", Option::penalty_factor));
    }
  });
  if (std::ranges::count(factors, 1.0) < size) penalty.factors = std::move(factors);

  std::vector lower(size, -HUGE_VAL);
  std::vector upper(size, HUGE_VAL);
  names.for_each_term(options.bounds, [&](Index j, const Bound& entry) {
    lower[j] = entry.lower;
    upper[j] = entry.upper;
  });
  for (Index j = first; j < listed_size(design) && options.nonnegative; ++j) {
    lower[j] = std::max(lower[j], 0.0);
    if (upper[j] >= 0) continue;
    throw InputError(fmt::format("{} keeps {} below 0, which {} forbids", Option::bounds,
                                 design.term_names[j], Option::nonnegative));
  }
  if (std::ranges::max(lower) > -HUGE_VAL || std::ranges::min(upper) < HUGE_VAL) {
    penalty.lower = std::move(lower);
    penalty.upper = std::move(upper);
  }
  return penalty;
}

void validate_limits(const FitOptions& options) {
  require_all_or_none_named(options.penalty_factors, Option::penalty_factor);
  require_all_or_none_named(options.bounds, Option::bounds);
  for (const auto& [term, factor] : options.penalty_factors) {
    if (std::isfinite(factor) && factor >= 0) continue;
    throw InputError(fmt::format("{} is {}{}, but it must be a finite number, 0 or more",
                                 Option::penalty_factor, factor, for_term(term)));
  }
  for (const auto& [term, lower, upper] : options.bounds) {
    if (lower <= upper && lower < HUGE_VAL && upper > -HUGE_VAL) continue;
    throw InputError(fmt::format("{} is from {} to {}{}, where there is no number", Option::bounds,
                                 lower, upper, for_term(term)));
  }
  if (has_bounds(options) && options.method == Method::plain) {
    throw InputError(fmt::format("{} needs {}",
                                 options.nonnegative ? Option::nonnegative : Option::bounds,
                                 spelt(Option::method, "auto")));
  }
}

void require_known_terms(const Design& design, const FitOptions& options) {
  if (!has_limits(options)) return;
  const TermNames names(design);
  require_known(design, names, options.penalty_factors, Option::penalty_factor);
  require_known(design, names, options.bounds, Option::bounds);
}

}  // namespace talweg
