#pragma once

#include <set>

#include "core/formula/expression.hpp"
#include "core/table/names.hpp"

namespace talweg {

/// Throws FormulaFault unless the expression is arithmetic that can be evaluated. It reads no
/// table.
void check_arithmetic(const Expression& expression);

/// Checks that the expression computes a number from the table's columns, and gives its names and
/// levels the table's spelling. Throws FormulaFault or InputError.
void bind_arithmetic(Expression& expression, const Table& table, const ColumnNames& names);

/// Throws FormulaFault if it was not read.
const Column& column_named(const Expression& name, const Table& table, const ColumnNames& names);

/// It is a column's comparison with texts: `a == "B"`, `a != "B"` or `a %in% c("B", "C")`. Once
/// bound, the column is on the left.
bool compares_text(const Expression& expression);

/// The columns that an expression uses, and those that it compares with texts.
std::set<std::string> names_in(const Expression& expression);
std::set<std::string> text_names_in(const Expression& expression);

/// Of as.Date("2024-01-31"). Throws FormulaFault.
double days_of(const Expression& call);

}  // namespace talweg
