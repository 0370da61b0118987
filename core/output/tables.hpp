#pragma once

#include "core/output/fit_tables.hpp"
#include "talweg/text.hpp"

namespace talweg {

/// The best few, the chosen one, and the first few that failed.
TextTable candidate_table(const Tuning& tuning);

TextTable column_table(const Exploration& exploration);
/// How well each column fits the target alone, and what the formula makes of it.
TextTable shape_table(const Exploration& exploration);
/// What users read for a Shape's name.
std::string shape_name(const Shape& shape);
/// The options that go with the suggested formula, each spelt as the front end does.
std::vector<std::string> suggested_options(const Exploration& exploration);

TextTable fact_table(const Minimum& minimum);

}  // namespace talweg
