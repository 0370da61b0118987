#pragma once

#include "talweg/design.hpp"

namespace talweg {

struct TermSet {
  std::string name;
  std::vector<Index> terms;
};

/// The terms of each category, polynomial or spline, and of each interaction of those.
std::vector<TermSet> term_sets(const Design& design);

}  // namespace talweg
