#pragma once

#include "core/formula/absorption.hpp"
#include "core/formula/clusters.hpp"
#include "core/formula/grouping.hpp"
#include "core/formula/recipe.hpp"
#include "core/formula/stored_columns.hpp"

namespace talweg {

/// Those of rows [first, first + count) that have a value in each of the columns. If given,
/// `missing` counts each column's gaps.
std::vector<Index> complete_rows(const Table& table, std::span<const Index> columns, Index first,
                                 Index count, std::span<Index> missing = {});

/// Removes some of the usable rows of one stretch of the table.
using RowFilter = std::function<void(Index stretch, std::vector<Index>& rows)>;

/// Makes designs from the rows of one table, which it goes through a stretch at a time. A streamed
/// design keeps it alive.
class TableDesigner : public std::enable_shared_from_this<TableDesigner> {
 public:
  TableDesigner(Table table, const TableTerms& terms);

  Ranks* ranks() const { return table_.ranks.get(); }

  /// Visits each stretch that has usable rows: with a value in every used column, and a weight
  /// above zero.
  void for_each_stretch(const RowFilter& filter,
                        const std::function<void(Index stretch, const RowSelection&)>& visit) const;

  TrainingRows training_rows(const RowFilter& filter) const;

  const Levels& labels() const { return labels_; }
  /// As the loss sees them.
  std::vector<double> targets(const RowSelection& rows) const {
    return rows.targets(formula_.target, terms_.loss, labels_);
  }

  /// Learns outlier limits, scales and levels from these rows alone. An unset filter keeps all.
  Design design(RowFilter filter = {}) const;

  /// Other rows, with the terms of a design from here. Those with a level that it lacks are
  /// dropped.
  Design design_like(const Design& trained, RowFilter filter) const;

  /// The same table with other weights or counts, one for each of its rows.
  std::shared_ptr<TableDesigner> reweighted(std::vector<double> weights) const;
  /// Empty if there are no weights or counts.
  std::vector<double> weights(const RowSelection& rows) const;

  /// Its columns' levels are all that a design learns from its rows.
  bool learns_only_levels() const;

  /// How many rows a streamed block has room for.
  Index block_rows(const ColumnLayout& layout) const;
  /// Makes the rows' blocks, one at a time. Each is of the stretch's rows from `first` on.
  void for_each_block(const ColumnLayout& layout, Index most_rows, const RowFilter& filter,
                      const std::function<void(Index stretch, const RowSelection&, Index first,
                                               const RowBlock&)>& visit) const;

 private:
  void check_columns();
  void count_usable_rows();
  void drop_unbinned_rows();
  Precision input_precision() const;
  RowFilter without_outliers(const RowFilter& filter) const;
  Index count_rows(const RowFilter& filter) const;
  void check_weights(const std::vector<Index>& rows) const;
  void number_clusters();
  void learn_groups();
  void drop_levels_without_optimum();
  void add_absorbed_terms(Recipe& recipe, Design& design) const;
  std::vector<std::vector<double>> cluster_labels(const RowSelection& rows) const;
  struct OwnedBlock;
  OwnedBlock make_block(const ColumnLayout& layout, const RowSelection& rows) const;
  double row_bytes(const ColumnLayout& layout) const;
  double budget_for(const ColumnLayout& layout) const;
  void attach_rows(Design& design, const RowFilter& filter, Index count) const;

  Table table_;
  TableTerms terms_;
  ColumnNames names_;
  Formula formula_;
  std::vector<Variable> cuts_;  ///< A row outside their breaks is not usable.
  std::vector<Index> used_columns_;
  /// Numbers all the rows, if they are in memory and none has a gap.
  std::shared_ptr<const std::vector<Index>> every_row_;
  std::optional<Column> weights_;  ///< Or counts.
  std::shared_ptr<const void> own_weights_;
  std::shared_ptr<const ClusterNumbering> clusters_;
  std::shared_ptr<const GroupFinder> groups_;
  std::shared_ptr<const Absorption> absorption_;
  RowFilter outliers_;  ///< Set if their limits are settled, as they are once levels are absorbed.
  Levels labels_;
  Index all_rows_ = 0;  ///< On all ranks.
  Index usable_rows_ = 0;
  std::vector<std::string> notices_;
};

}  // namespace talweg
