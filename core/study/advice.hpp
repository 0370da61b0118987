#pragma once

#include "talweg/explore.hpp"

namespace talweg {

/// Logistic for two labels, Poisson for counts, and otherwise squared.
Loss loss_for(const Column& target, const ColumnSummary& summary);

/// Tries models on a sample of the rows, and sets the formula, the options to fit it with, and the
/// reasons for them. Each column's suggested shape moves to the front.
void advise(const Table& table, Exploration& result);

}  // namespace talweg
