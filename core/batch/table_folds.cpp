#include <fmt/format.h>

#include "core/base/option.hpp"
#include "core/batch/fold_dealer.hpp"
#include "core/batch/folds.hpp"
#include "core/formula/table_design.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

class TableFolds final : public Folds {
 public:
  TableFolds(const Table& table, TableTerms terms, const FitOptions& options,
             const TuneOptions& tune_options)
      : table_(table), names_(table), terms_(std::move(terms)) {
    terms_.loss = options.loss;
    designer_ = std::make_shared<TableDesigner>(table_, terms_);
    terms_.fold_column.empty() ? deal(tune_options, options.seed) : read_folds();
  }

  int count() const override {
    return dealer_ ? dealer_->folds() : static_cast<int>(fold_values_.size());
  }

  void set_degree(int degree) override {
    if (degree == terms_.degree) return;
    terms_.degree = degree;
    designer_ = std::make_shared<TableDesigner>(table_, terms_);
  }

  Design whole() const override {
    Design design = designer_->design();
    if (!own_designs_) own_designs_ = deals_copies() || !serves_every_fold(*design.recipe);
    if (*own_designs_) return design;
    if (!design.storage) {
      label_stream(design);
      return design;
    }
    // Rows that are held in memory are one stretch.
    designer_->for_each_stretch({}, [&](Index stretch, const RowSelection& rows) {
      if (held_labels_.empty()) held_labels_ = folds_in(stretch, rows);
    });
    if (!design.stream) {
      design.rows.folds = held_labels_;
      return design;
    }
    RowStream labelled = *design.stream;
    labelled.for_each = [this, stream = design.stream](const BlockVisitor& visit) {
      stream->for_each([&](RowBlock block) {
        block.folds = held_labels_;
        visit(block);
      });
    };
    design.stream = std::make_shared<RowStream>(std::move(labelled));
    return design;
  }

  bool have_own_designs() const override { return own_designs_.value_or(true); }

  bool learn_only_levels() const override {
    return !deals_copies() && designer_->learns_only_levels();
  }

  Designs own_designs(int fold) const override {
    if (deals_copies()) return designs_of_copies(fold);
    Design training = designer_->design(filter(fold, false));
    Design held_out = designer_->design_like(training, filter(fold, true));
    return {std::move(training), std::move(held_out)};
  }

 private:
  /// The copies that a row stands for go to their folds one by one, as if each were a row.
  bool deals_copies() const { return dealer_ && !terms_.counts.empty(); }

  Designs designs_of_copies(int fold) const {
    std::vector<double> kept(table_.rows);
    std::vector<double> held(table_.rows);
    FoldDealer::Counts places = before_rank_;
    const auto deal_rows = [&](Index, const std::vector<Index>& rows) {
      const RowSelection selection(table_, names_, rows);
      const std::vector<double> counts = designer_->weights(selection);
      const std::vector<double> row_classes = classes(selection);
      for (std::size_t i = 0; i < rows.size() && dealer_; ++i) {
        const auto k = static_cast<std::size_t>(row_classes[i]);
        const auto copies = static_cast<Index>(counts[i]);
        held[rows[i]] = static_cast<double>(dealer_->copies_in(fold, k, places.at(k), copies));
        kept[rows[i]] = counts[i] - held[rows[i]];
        places.at(k) += copies;
      }
    };
    designer_->for_each_stretch(deal_rows, [](Index, const RowSelection&) {});
    Design training = designer_->reweighted(std::move(kept))->design();
    Design held_out = designer_->reweighted(std::move(held))->design_like(training, {});
    return {std::move(training), std::move(held_out)};
  }

  void label_stream(Design& design) const {
    RowStream labelled = *design.stream;
    // The first stream owns what the design's shape points to.
    labelled.for_each = [this, designer = designer_, unlabelled = design.stream,
                         recipe = design.recipe](const BlockVisitor& visit) {
      const ColumnLayout layout(*recipe);
      designer->for_each_block(
          layout, designer->block_rows(layout), {},
          [&](Index stretch, const RowSelection& rows, Index start, RowBlock block) {
            block.folds = std::span(folds_in(stretch, rows)).subspan(start, block.columns.rows);
            visit(block);
          });
    };
    design.stream = std::make_shared<RowStream>(std::move(labelled));
  }

  bool serves_every_fold(const Recipe& recipe) const {
    if (!designer_->learns_only_levels()) return false;
    for (std::size_t k = 0; k < recipe.variables.size(); ++k) {
      if (recipe.variables[k].category &&
          !trained_in_every_fold(recipe.variables[k].expression.text, recipe.levels[k]))
        return false;
    }
    return true;
  }

  /// No fold's training rows lack a level.
  bool trained_in_every_fold(const std::string& column, const Levels& levels) const {
    std::vector<Range> folds(levels.names.size());  // That have each level.
    designer_->for_each_stretch({}, [&](Index stretch, const RowSelection& rows) {
      auto fold = folds_in(stretch, rows).begin();
      for (const double level : rows.level_codes(rows.column(column), levels)) {
        const double own = *fold++;
        folds[static_cast<Index>(level)] += {own, own};
      }
    });
    return std::ranges::all_of(
        merged_each(table_.ranks.get(), std::move(folds)),
        [&](const Range& range) { return range.max > (count() == 1 ? 0 : range.min); });
  }

  std::vector<double> classes(const RowSelection& rows) const {
    return family_of(terms_.loss).targets == Targets::labels ? designer_->targets(rows)
                                                             : std::vector<double>(rows.size());
  }

  void deal(const TuneOptions& tune_options, std::uint64_t seed) {
    FoldDealer::Counts counts = FoldDealer::no_rows(designer_->labels());
    designer_->for_each_stretch({}, [&](Index stretch, const RowSelection& rows) {
      first_places_[stretch] = counts;
      const std::vector<double> copies =
          terms_.counts.empty() ? std::vector<double>() : designer_->weights(rows);
      std::size_t next = 0;
      for (const double row_class : classes(rows)) {
        Index& count = counts.at(static_cast<std::size_t>(row_class));
        count += copies.empty() ? 1 : copies_of(copies[next++], count);
      }
    });
    const std::vector<Index> by_rank = joined(table_.ranks.get(), counts);
    const Index width = std::ssize(counts);
    std::ranges::fill(counts, 0);
    for (Index k = 0; k < std::ssize(by_rank); ++k) {
      if (k == (table_.ranks ? table_.ranks->rank() * width : 0)) before_rank_ = counts;
      counts[k % width] += by_rank[k];
    }
    dealer_.emplace(counts, tune_options, seed);
  }

  void read_folds() {
    constexpr std::size_t kMaxFolds = 10'000;
    const std::string& fault = table_.columns[names_.at(terms_.fold_column)].fault;
    if (!fault.empty()) throw InputError(fault);
    for (const auto& entry : designer_->training_rows({}).counts(terms_.fold_column))
      fold_values_.push_back(entry.first);
    if (fold_values_.size() < 2 || fold_values_.size() > kMaxFolds) {
      throw InputError(fmt::format("column {} names {} folds, but there must be from 2 to {}",
                                   terms_.fold_column, fold_values_.size(), kMaxFolds));
    }
  }

  const std::vector<int>& folds_in(Index stretch, const RowSelection& rows) const {
    if (stretch == known_stretch_) return known_folds_;
    known_stretch_ = stretch;
    known_folds_.clear();
    if (!dealer_) {
      for (const double value : rows.values(rows.column(terms_.fold_column))) {
        known_folds_.push_back(
            static_cast<int>(std::ranges::lower_bound(fold_values_, value) - fold_values_.begin()));
      }
      return known_folds_;
    }
    FoldDealer::Counts places = first_places_.at(stretch);
    for (const double row_class : classes(rows)) {
      const auto k = static_cast<std::size_t>(row_class);
      known_folds_.push_back(dealer_->fold_of(k, before_rank_.at(k) + places.at(k)++));
    }
    return known_folds_;
  }

  RowFilter filter(int fold, bool inside) const {
    return [this, fold, inside](Index stretch, std::vector<Index>& rows) {
      const std::vector<int>& folds = folds_in(stretch, {table_, names_, rows});
      std::size_t next = 0;
      std::erase_if(rows, [&](Index) { return (folds[next++] == fold) != inside; });
    };
  }

  const Table& table_;
  ColumnNames names_;
  TableTerms terms_;
  std::shared_ptr<TableDesigner> designer_;
  std::optional<FoldDealer> dealer_;
  std::map<Index, FoldDealer::Counts> first_places_;
  FoldDealer::Counts before_rank_;
  std::vector<double> fold_values_;
  mutable std::optional<bool> own_designs_;  ///< Known from the first whole design.
  mutable std::vector<int> held_labels_;
  mutable Index known_stretch_ = kNone;
  mutable std::vector<int> known_folds_;
};

}  // namespace

std::unique_ptr<Folds> table_folds(const Table& table, const TableTerms& terms,
                                   const FitOptions& options, const TuneOptions& tune_options) {
  if (!terms.formula.empty() && !parse_formula(terms.formula).absorbed.empty())
    throw InputError("cross-validation cannot go with a | in the formula; write + factor(…)");
  if (!tune_options.splits.empty())
    throw InputError("a table's folds are given by a fold column, not by splits");
  if (!terms.fold_column.empty() && tune_options.leave_one_out)
    throw InputError(fmt::format("give {} or {}, not both", Option::fold_column, Option::folds));
  if (!terms.fold_column.empty() && tune_options.holdout)
    throw InputError(fmt::format("give {} or {}, not both", Option::fold_column, Option::holdout));
  return std::make_unique<TableFolds>(table, terms, options, tune_options);
}

}  // namespace talweg
