#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

struct StoredColumns {
  MatrixView view;
  std::shared_ptr<const void> storage;  ///< Null if the view is of the table's own memory.
};

/// How a recipe's columns are stored. The levels of a category exclude each other, so if there are
/// many, they share a slot of a sparse matrix.
class ColumnLayout {
 public:
  explicit ColumnLayout(const Recipe& recipe);

  const Recipe& recipe() const { return recipe_; }

  /// A matrix with no rows, that shows the columns. It lasts as long as any copy of this does.
  MatrixView shape() const;
  double row_bytes() const { return static_cast<double>(shape().row_bytes()); }

  /// Throws InputError for an undefined value, or a level that the recipe lacks.
  StoredColumns store(const RowSelection& rows, int threads) const;

 private:
  struct Slot {
    Index first;  ///< One of its columns.
    /// If it is sparse: the column for each combination of its levels, or kNone.
    std::vector<std::int32_t> by_levels;
  };

  void write_absorbed(const RowSelection& rows, double* values, std::int32_t* places,
                      Index stride) const;
  void write(const RowSelection& rows, double* values, std::int32_t* places, Index stride) const;

  const Recipe& recipe_;
  bool sparse_ = false;
  std::vector<Slot> slots_;
  Index absorbed_slots_ = 0;  ///< They follow those.
  std::shared_ptr<std::vector<std::int32_t>> slot_of_ =
      std::make_shared<std::vector<std::int32_t>>();
};

}  // namespace talweg
