#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "talweg/backend/rows.hpp"
#include "talweg/loss.hpp"
#include "talweg/table.hpp"

namespace talweg {

inline constexpr Index kMaxTerms = 1'000'000;
/// Where the terms are a matrix's own columns, or levels.
inline constexpr Index kMaxStoredTerms = 50'000'000;
inline constexpr int kMaxDegree = 100;

/// The values of a category, sorted. They are also `numbers` if its column held numbers.
struct Levels {
  std::vector<std::string> names;
  std::vector<double> numbers;
};

/// How stored columns are made from a table's columns.
struct Recipe;

/// The groups of rows that are fitted apart.
struct Grouping;

/// One way in which the rows fall into clusters.
struct Clustering {
  std::string name;
  Index count = 0;  ///< Of clusters, each with a row of weight above zero.
};

/// The values that a numeric column took in the training rows.
struct TrainingRange {
  std::string column;
  double min = 0;
  double max = 0;
};

using BlockVisitor = std::function<void(const RowBlock&)>;

/// Rows that arrive in blocks, because they are too many to hold, or are shared among ranks.
struct RowStream {
  /// Visits this process's blocks, none of them empty, in the same order each time. A block lasts
  /// only for its call.
  std::function<void(const BlockVisitor&)> for_each;
  Index rows = 0;  ///< On all ranks together.
  std::shared_ptr<Ranks> ranks;
};

/// What is fitted to what. Make one with `make_design`.
struct Design {
  /// With a `stream`, this has no rows, and only shows the columns and their precision.
  RowBlock rows;
  std::shared_ptr<const RowStream> stream;
  /// The terms as written: products of the stored columns, with no shift or scale.
  Basis terms;
  std::vector<std::string> term_names;
  std::vector<std::string> column_names;
  std::string target_name = "target";
  Levels labels;  ///< What a target of 0, 1, … stands for, if it came from labels.
  /// The coarsest in which a predictor arrived, even if it was copied to float64 since. It sets how
  /// close two terms must be to count as dependent.
  Precision input_precision = Precision::float64;
  Index rows_dropped = 0;
  std::vector<std::string> notices;
  std::shared_ptr<const Recipe> recipe;  ///< Null if the columns were given as a matrix.
  std::shared_ptr<const void> storage;   ///< Keeps `rows` alive if they are not the caller's.

  std::shared_ptr<const Grouping> grouping;  ///< Null unless the rows are labelled by group.
  std::vector<std::string> target_names;  ///< Of `rows.targets`. The first is also `rows.target`.

  bool counts = false;  ///< A row of weight w stands for w rows, in the standard errors too.
  /// None, one, or two and then their intersection.
  std::vector<Clustering> clusterings;
  std::vector<TrainingRange> ranges;  ///< Of a table's numeric predictors.

  /// The last of the terms, and of the columns, are the levels of the categories after a `|`.
  Index absorbed_terms = 0;

  /// How many margins a row has: one, or a multinomial's one for each label.
  Index margins() const { return labels.names.size() > 2 ? std::ssize(labels.names) : 1; }
  Index coefficient_count() const { return margins() * terms.size(); }
  Index row_count() const { return stream ? stream->rows : rows.columns.rows; }
  Ranks* ranks() const { return stream ? stream->ranks.get() : nullptr; }
  /// The blocks are in the host's memory. Rows that are on a card are copied from it.
  void for_each_block(const BlockVisitor& visit) const;
};

struct MatrixTerms {
  int degree = 1;  ///< All products of the columns up to this total degree.
  bool intercept = true;
  std::span<const double> weights;
  std::vector<std::string> names;   ///< The default is c1, c2, …
  std::span<const double> offsets;  ///< Added to each row's η.
  std::vector<std::string> labels;  ///< What a logistic target's 0, 1, … stand for.
  std::span<const double> counts;   ///< In place of `weights`: how many rows each stands for.
  /// For clustered errors, one or two lists of each row's label.
  std::vector<std::span<const double>> clusters;
};

/// Borrows the caller's memory, which is never copied whole and never changed. If the
/// predictors are `on_card`, they are fitted there, and each vector may be in either memory.
Design make_design(const MatrixView& predictors, std::span<const double> target,
                   const MatrixTerms& terms = {});

/// The same with a column for each of several targets, each of which gets a fit of its own.
Design make_design(const MatrixView& predictors, const MatrixView& targets,
                   const MatrixTerms& terms = {});

/// Either `target`, with `degree`, or `formula`.
struct TableTerms {
  std::string target;
  int degree = 1;
  std::string formula;
  std::vector<std::string> ignore;
  std::string weights;  ///< The column of precision weights, as in R.
  /// Drops rows over this many deviations from the mean in a numeric predictor column.
  std::optional<double> drop_outliers;
  /// The loss that the design is for. A logistic target may have any labels.
  Loss loss = Loss::squared;
  /// For `tune`: each different value in this column is a fold.
  std::string fold_column;
  /// Each combination of values in these columns is a group, with a fit of its own.
  std::vector<std::string> by;
  std::vector<std::string> more_targets;  ///< Besides `target`, each with a fit of its own.
  std::string counts;  ///< In place of `weights`: the column of how many rows each stands for.
  std::vector<std::string> cluster;  ///< For clustered errors, one or two columns.
  std::string event;  ///< The label of a logistic target that counts as 1. It is the second.
};

/// Drops the rows that miss a used column.
Design make_design(const Table& table, const TableTerms& terms);

/// For ReadOptions::select: the columns, of those named, that the terms may use.
std::vector<ColumnUse> columns_used(const TableTerms& terms, const std::vector<std::string>& names);

}  // namespace talweg
