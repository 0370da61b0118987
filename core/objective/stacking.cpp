#include "core/objective/stacking.hpp"

#include <ranges>

#include "talweg/error.hpp"

namespace talweg {

Basis stacked(const Basis& own, Index margins) {
  if (margins == 1) return own;
  Basis all;
  for (int label = 0; label < margins; ++label) {
    for (Term term : own.terms) {
      if (term.parent != kNone) term.parent += label * own.size();
      all.terms.push_back(term);
      all.labels.push_back(label);
    }
  }
  return all;
}

Penalty stacked(Penalty own, const Design& design) {
  if (design.terms.intercept()) {
    if (own.bounded(0))
      throw InputError("with more than two labels, the intercept cannot be bounded");
    own.intercept_period = design.terms.size();
  }
  for (std::vector<double>* values : {&own.factors, &own.lower, &own.upper})
    *values = std::vector(std::from_range,
                          std::views::repeat(*values, design.margins()) | std::views::join);
  return own;
}

Basis unstacked(const Basis& basis) {
  return {{basis.terms.begin(), basis.terms.begin() + basis.size() / basis.margins()},
          basis.target_shift,
          basis.target_scale};
}

std::string coefficient_name(const Design& design, Index j) {
  if (design.margins() == 1) return design.term_names[j];
  const Index size = design.terms.size();
  return design.labels.names[j / size] + ": " + design.term_names[j % size];
}

std::vector<std::string> coefficient_names(const Design& design) {
  return {std::from_range,
          std::views::iota(Index{0}, design.coefficient_count()) |
              std::views::transform([&](Index j) { return coefficient_name(design, j); })};
}

}  // namespace talweg
