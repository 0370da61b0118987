#pragma once

#include "core/formula/stored_columns.hpp"

// Compressed rows: a caller's, or the features of a libsvm file.
namespace talweg {

/// Throws InputError unless the rows' starts never fall, and each row's columns rise within range.
void require_well_formed(const MatrixView& matrix, int threads = 0);

/// Throws InputError unless the terms are all of the file's features, or none.
void require_all_features(const TableTerms& terms);

/// Gives a design a term for each feature.
void add_features(const Table& table, Recipe& recipe, Design& design);

/// Some rows' features, numbered as the recipe's. It leaves out any that the recipe lacks.
StoredColumns stored_features(const Recipe& recipe, const RowSelection& rows);

}  // namespace talweg
