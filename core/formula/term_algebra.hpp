#pragma once

#include <optional>
#include <set>

#include "core/formula/monomial.hpp"
#include "core/formula/variable.hpp"
#include "core/table/names.hpp"

namespace talweg {

/// A formula bound to a table's columns. Its categories are not yet split into levels.
struct Formula {
  Expression target;
  std::vector<Expression> targets;  ///< Empty, unless there are several. The first is `target`.
  bool intercept = true;
  std::vector<Expression> offsets;
  std::vector<Variable> variables;
  std::vector<Monomial> terms;
  std::set<Index> left_out;  ///< Columns that "all others" passed over as unfit.
  std::vector<std::string> notices;
  std::vector<Index> absorbed;  ///< The variables after a `|`.
  bool has_others = false;      ///< It asks for all other columns.
};

/// Throws InputError for a fault in the formula or in the columns that it names.
Formula bind_formula(const Table& table, const TableTerms& terms);

}  // namespace talweg
