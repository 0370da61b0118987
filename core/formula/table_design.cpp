#include "core/formula/table_design.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ranges>
#include <utility>

#include "core/base/memory.hpp"
#include "core/base/option.hpp"
#include "core/formula/features.hpp"
#include "core/formula/level_finder.hpp"
#include "core/formula/recoding.hpp"
#include "core/formula/split_levels.hpp"
#include "core/formula/stored_columns.hpp"
#include "core/formula/target_labels.hpp"
#include "core/formula/training_ranges.hpp"
#include "core/table/limits.hpp"
#include "core/table/stretches.hpp"
#include "talweg/backend/large_vector.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

std::string in_words(Index count) {
  return fmt::format("{} {}", count, count == 1 ? "row" : "rows");
}

RowFilter both(RowFilter first, RowFilter second) {
  return [first = std::move(first), second = std::move(second)](Index stretch,
                                                                std::vector<Index>& rows) {
    if (first) first(stretch, rows);
    second(stretch, rows);
  };
}

}  // namespace

std::vector<Index> complete_rows(const Table& table, std::span<const Index> columns, Index first,
                                 Index count, std::span<Index> missing) {
  std::vector<Index> rows = large_vector<Index>(count);
  std::iota(rows.begin(), rows.end(), first);
  bool gaps = false;
  for (std::size_t k = 0; k < columns.size(); ++k) {
    const Column& column = table.columns[columns[k]];
    for (Index i = 0; i < count && !column.complete; ++i) {
      if (!std::isnan(column.values(first + i, 0))) continue;
      rows[i] = kNone;
      gaps = true;
      if (!missing.empty()) ++missing[k];
    }
  }
  if (gaps) std::erase(rows, kNone);
  return rows;
}

TableDesigner::TableDesigner(Table table, const TableTerms& terms)
    : table_(std::move(table)),
      terms_(terms),
      names_(table_),
      formula_(bind_formula(table_, terms)),
      notices_(table_.notices) {
  if (terms.drop_outliers && !(*terms.drop_outliers > 0)) {
    throw InputError(fmt::format("{} is {}, but it must be above 0", Option::drop_outliers,
                                 *terms.drop_outliers));
  }
  notices_.append_range(formula_.notices);
  check_columns();
  count_usable_rows();
  drop_unbinned_rows();
  if (terms.loss == Loss::logistic && formula_.targets.empty())
    labels_ = learn_labels(formula_.target, training_rows({}));
  if (labels_.names.size() > 2) {
    notices_.push_back(fmt::format("column {} has {} labels, so the fit is multinomial: {}",
                                   formula_.target.text, labels_.names.size(),
                                   listed(labels_.names)));
  }
  if (!terms.event.empty()) choose_event(terms.event, formula_.target, labels_);
  if (!formula_.absorbed.empty()) drop_levels_without_optimum();
  if (!terms.cluster.empty()) number_clusters();
  if (!terms.by.empty()) learn_groups();
}

void TableDesigner::drop_levels_without_optimum() {
  if (!terms_.by.empty() || !formula_.targets.empty() || labels_.names.size() > 2) {
    throw InputError(fmt::format("{} cannot go with a | in the formula; write + factor(…)",
                                 !terms_.by.empty()         ? spelt(Option::by)
                                 : formula_.targets.empty() ? "over two labels"
                                                            : "several targets"));
  }
  if (terms_.drop_outliers) outliers_ = without_outliers({});
  absorption_ = std::make_shared<Absorption>(
      absorb_levels(formula_, terms_, training_rows(outliers_),
                    [&](const RowSelection& rows) { return targets(rows); }));
  notices_.append_range(absorption_->notices);
  usable_rows_ -= absorption_->dropped_rows;
  if (absorption_->dropped_rows > 0) every_row_.reset();
}

/// A level's name is only its category's, since it is never listed.
void TableDesigner::add_absorbed_terms(Recipe& recipe, Design& design) const {
  recipe.absorbed_counts = absorption_->counts;
  Index column = std::ssize(design.column_names);
  for (const Absorbed& category : recipe.absorbed) {
    const Index levels = std::ssize(recipe.levels[category.variable].names);
    for (std::vector<std::string>* names : {&design.column_names, &design.term_names})
      names->insert(names->end(), levels, recipe.variables[category.variable].label());
    design.absorbed_terms += levels;
  }
  design.terms.terms.reserve(design.term_names.size());
  for (; column < std::ssize(design.column_names); ++column)
    design.terms.terms.push_back({kNone, column});
}

void TableDesigner::learn_groups() {
  if (!formula_.targets.empty())
    throw InputError(fmt::format("give {} or several targets, not both", Option::by));
  Grouping grouping = learn_grouping(
      terms_.by, training_rows(terms_.drop_outliers ? without_outliers({}) : RowFilter()));
  grouping.memory = memory_budget(table_.memory, HUGE_VAL) / 2;
  groups_ = std::make_shared<GroupFinder>(std::make_shared<Grouping>(std::move(grouping)));
}

void TableDesigner::check_columns() {
  std::set<std::string> used = names_in(formula_.target);
  for (const Expression& target : formula_.targets) used.merge(names_in(target));
  for (const Expression& offset : formula_.offsets) used.merge(names_in(offset));
  for (const Variable& variable : formula_.variables) {
    used.merge(names_in(variable.expression));
    if (variable.expression.kind != Expression::Kind::name) continue;
    const Column& column = table_.columns[names_.at(variable.expression.text)];
    if (!column.fault.empty() &&
        (!variable.declared || column.levels.empty() || std::ssize(column.levels) > kMaxLevels))
      throw InputError(column.fault);
  }
  if (!terms_.weights.empty() && !terms_.counts.empty())
    throw InputError(fmt::format("give {} or {}, not both", Option::weights, Option::counts));
  if (const std::string name = terms_.weights + terms_.counts; !name.empty()) {
    const Column& column = weights_.emplace(table_.columns[names_.at(*used.insert(name).first)]);
    if (!column.fault.empty()) throw InputError(column.fault);
    if (column.kind != ColumnKind::number) {
      throw InputError(fmt::format("the {} in column {} must be numbers",
                                   terms_.counts.empty() ? "weights" : "counts", column.name));
    }
  }
  for (const std::string& name : std::array{terms_.cluster, terms_.by} | std::views::join) {
    const Column& column = table_.columns[names_.at(*used.insert(name).first)];
    if (!column.fault.empty() && (column.levels.empty() || std::ssize(column.levels) > kMaxLevels))
      throw InputError(column.fault);
  }
  if (!terms_.fold_column.empty()) used.insert(terms_.fold_column);
  for (const std::string& name : used)
    formula_.left_out.erase(used_columns_.emplace_back(names_.at(name)));
  std::ranges::sort(used_columns_);
  for (const Index j : formula_.left_out) {
    const Column& column = table_.columns[j];
    notices_.push_back(fmt::format("left out column {}, which {}{}", column.name, column.unfit,
                                   column.kind == ColumnKind::date
                                       ? "; a formula can name it as " + formula_name(column.name)
                                       : ""));
  }
}

void TableDesigner::count_usable_rows() {
  std::vector<Index> missing(used_columns_.size());
  Index complete = 0;
  const bool no_gaps =
      std::ranges::all_of(used_columns_, [&](Index j) { return table_.columns[j].complete; });
  in_stretches(table_, [&](Index first, Index count) {
    complete +=
        no_gaps ? count : std::ssize(complete_rows(table_, used_columns_, first, count, missing));
  });
  if (no_gaps && !weights_ && !table_.release && table_.rows > 0)
    every_row_ = std::make_shared<std::vector<Index>>(complete_rows(table_, {}, 0, table_.rows));
  missing = added(ranks(), std::move(missing));
  complete = total_of(ranks(), complete);
  all_rows_ = total_of(ranks(), table_.rows);
  std::vector<std::string> gaps;
  for (std::size_t k = 0; k < missing.size(); ++k) {
    if (missing[k] > 0)
      gaps.push_back(fmt::format("{} in {}", missing[k], table_.columns[used_columns_[k]].name));
  }
  if (all_rows_ == 0) throw InputError("the table has no rows of data");
  if (complete == 0)
    throw InputError(fmt::format("every row misses a value ({}); leave such columns out with {}",
                                 fmt::join(gaps, ", "), Option::ignore));
  if (!gaps.empty())
    notices_.push_back(fmt::format("dropped {} with missing values ({})",
                                   in_words(all_rows_ - complete), fmt::join(gaps, ", ")));

  usable_rows_ = weights_ ? count_rows({}) : complete;
  if (usable_rows_ == 0) throw InputError("every row has weight zero");
  if (usable_rows_ < complete)
    notices_.push_back(fmt::format("dropped {} of {} 0", in_words(complete - usable_rows_),
                                   terms_.counts.empty() ? "weight" : "count"));
}

void TableDesigner::drop_unbinned_rows() {
  std::ranges::copy_if(formula_.variables, std::back_inserter(cuts_),
                       [](const Variable& variable) { return variable.bins.has_value(); });
  if (cuts_.empty()) return;
  const Index before = std::exchange(usable_rows_, count_rows({}));
  if (usable_rows_ == 0) throw InputError("every row lies outside the breaks of cut()");
  if (usable_rows_ == before) return;
  notices_.push_back(fmt::format(
      "dropped {} outside the breaks of cut(); -Inf, Inf or include.lowest = TRUE would keep them",
      in_words(before - usable_rows_)));
}

void TableDesigner::check_weights(const std::vector<Index>& rows) const {
  if (!weights_) return;
  const auto& weights = *weights_;
  const bool counts = !terms_.counts.empty();
  const auto bad = std::ranges::find_if(rows, [&](Index row) {
    const double weight = weights.values(row, 0);
    return weight < 0 || (counts && weight != std::floor(weight));
  });
  if (bad == rows.end()) return;
  RowSelection(table_, names_, rows)
      .fail(bad - rows.begin(), Expression::column(weights.name),
            counts ? "a count must be a whole number, 0 or more, and it is not"
                   : "a weight cannot be negative, as it is");
}

std::vector<std::vector<double>> TableDesigner::cluster_labels(const RowSelection& rows) const {
  std::vector<std::vector<double>> labels;
  labels.reserve(terms_.cluster.size());
  for (const std::string& name : terms_.cluster) labels.push_back(rows.values(rows.column(name)));
  return labels;
}

void TableDesigner::number_clusters() {
  const RowFilter kept = terms_.drop_outliers ? without_outliers({}) : RowFilter();
  const auto for_each = [&](const ClusterNumbering::Visitor& visit) {
    for_each_stretch(kept, [&](Index, const RowSelection& rows) {
      const auto labels = cluster_labels(rows);
      visit({labels.begin(), labels.end()}, {});
    });
  };
  clusters_ = std::make_shared<ClusterNumbering>(terms_.cluster, for_each, ranks());
}

std::shared_ptr<TableDesigner> TableDesigner::reweighted(std::vector<double> weights) const {
  const auto held = std::make_shared<const std::vector<double>>(std::move(weights));
  auto other = std::make_shared<TableDesigner>(*this);
  other->own_weights_ = held;
  other->weights_ = {.kind = ColumnKind::number,
                     .values = MatrixView::by_columns(held->data(), table_.rows, 1)};
  other->usable_rows_ = other->count_rows({});
  return other;
}

void TableDesigner::for_each_stretch(
    const RowFilter& filter, const std::function<void(Index, const RowSelection&)>& visit) const {
  if (every_row_ && !filter && !weights_ && cuts_.empty())
    return visit(0, {table_, names_, *every_row_});
  Index stretch = 0;
  in_stretches(table_, [&](Index first, Index count) {
    std::vector<Index> rows = complete_rows(table_, used_columns_, first, count);
    if (weights_) {
      check_weights(rows);
      std::erase_if(rows, [&](Index row) { return weights_->values(row, 0) == 0; });
    }
    keep_binned(cuts_, table_, names_, rows);
    if (absorption_ && !absorption_->dropped.empty())
      std::erase_if(rows, [&dropped = absorption_->dropped](Index row) { return dropped[row]; });
    if (filter && !rows.empty()) filter(stretch, rows);
    if (!rows.empty()) visit(stretch, {table_, names_, rows});
    ++stretch;
  });
}

Index TableDesigner::count_rows(const RowFilter& filter) const {
  Index count = 0;
  for_each_stretch(filter, [&](Index, const RowSelection& rows) { count += rows.size(); });
  return total_of(ranks(), count);
}

std::vector<double> TableDesigner::weights(const RowSelection& rows) const {
  return weights_ ? rows.values(*weights_) : std::vector<double>();
}

RowFilter TableDesigner::without_outliers(const RowFilter& filter) const {
  if (outliers_) return both(filter, outliers_);
  struct Limit {
    MatrixView values;
    double mean;
    double reach;
  };
  std::set<std::string> numeric;
  for (const Variable& variable : formula_.variables) {
    if (!variable.category) numeric.merge(names_in(variable.expression));
  }
  std::erase_if(numeric, [&](const std::string& name) {
    return table_.columns[names_.at(name)].kind == ColumnKind::text;
  });
  const TrainingRows rows = training_rows(filter);
  std::vector<Limit> limits;
  for (const std::string& name : numeric) {
    const Moments moments = rows.moments(Expression::column(name), {});
    limits.push_back({table_.columns[names_.at(name)].values, moments.average(),
                      terms_.drop_outliers.value_or(0) * moments.deviation()});
  }
  return both(filter, [limits = std::move(limits)](Index, std::vector<Index>& kept) {
    for (const Limit& limit : limits) {
      std::erase_if(kept, [&](Index row) {
        return std::abs(limit.values(row, 0) - limit.mean) > limit.reach;
      });
    }
  });
}

TrainingRows TableDesigner::training_rows(const RowFilter& filter) const {
  return {[this, filter](const auto& visit) {
            for_each_stretch(filter,
                             [&](Index, const RowSelection& rows) { visit(rows, weights(rows)); });
          },
          table_, names_};
}

Precision TableDesigner::input_precision() const {
  for (const Variable& variable : formula_.variables) {
    if (variable.category) continue;
    for (const std::string& name : names_in(variable.expression)) {
      if (table_.columns[names_.at(name)].input_precision == Precision::float32)
        return Precision::float32;
    }
  }
  return Precision::float64;
}

Design TableDesigner::design(RowFilter filter) const {
  Design design;
  design.notices = notices_;
  design.labels = labels_;
  design.target_name = spell(formula_.target, Spelling::label);
  design.input_precision = input_precision();
  design.counts = !terms_.counts.empty();
  if (groups_) design.grouping = groups_->grouping();
  for (const Expression& target : formula_.targets)
    design.target_names.push_back(spell(target, Spelling::label));
  const bool whole = !filter && !own_weights_;
  if (whole && clusters_) design.clusterings = clusters_->clusterings();
  Index count = filter ? count_rows(filter) : usable_rows_;
  if (terms_.drop_outliers) {
    const Index before = std::exchange(count, count_rows(filter = without_outliers(filter)));
    if (count == 0)
      throw InputError(spelt(Option::drop_outliers, fmt::format("{}", *terms_.drop_outliers)) +
                       " drops every row");
    if (count < before) {
      design.notices.push_back(
          fmt::format("dropped {} with a value over {} deviations from its column's mean",
                      in_words(before - count), *terms_.drop_outliers));
    }
  }

  const auto recipe =
      std::make_shared<Recipe>(learn_recipe(formula_, terms_, training_rows(filter), !whole));
  if (whole) design.ranges = training_ranges(*recipe, training_rows(filter));
  std::map<std::string, Notation>& notations = recipe->notations.emplace();
  for (const Index j : used_columns_) {
    const Column& column = table_.columns[j];
    if (column.notation != Notation()) notations.emplace(column.name, column.notation);
  }
  for (std::size_t k = 0; k < recipe->levels.size(); ++k) {
    if (!recipe->variables[k].category || recipe->levels[k].names.size() != 1) continue;
    design.notices.push_back(fmt::format("column {} has only one level, '{}'",
                                         recipe->variables[k].label(), recipe->levels[k].names[0]));
  }
  TermTree tree =
      arrange_terms(split_levels(formula_, training_rows(filter), *recipe), formula_.intercept);
  recipe->columns = std::move(tree.columns);
  if (!absorption_ && std::ssize(tree.monomials) <= kMaxRecodedTerms)
    recipe->contrasts = find_contrasts(tree.monomials, *recipe);
  design.terms = std::move(tree.terms);
  for (const Monomial& monomial : tree.monomials)
    design.term_names.push_back(recipe->name(monomial));
  design.column_names = recipe->column_names();
  if (absorption_) add_absorbed_terms(*recipe, design);
  if (table_.features.compressed() && formula_.has_others) add_features(table_, *recipe, design);
  if (design.terms.size() == 0) throw InputError("the model has no terms, not even an intercept");
  design.rows_dropped = all_rows_ - count + table_.rows_dropped;
  design.recipe = recipe;
  attach_rows(design, filter, count);
  return design;
}

Design TableDesigner::design_like(const Design& trained, RowFilter filter) const {
  const Index offered = count_rows(filter);
  filter = both(filter, [this, recipe = trained.recipe](Index, std::vector<Index>& rows) {
    for (Index k = 0; k < std::ssize(recipe->variables); ++k) {
      if (recipe->variables[k].category)
        keep_known(rows, RowSelection(table_, names_, rows).level_codes(*recipe, k));
    }
    for (const auto& [variables, seen] : recipe->cells)
      keep_known(rows, RowSelection(table_, names_, rows).seen_cell_codes(*recipe, variables));
  });
  Design design = trained;
  const Index count = count_rows(filter);
  design.rows_dropped = offered - count;
  attach_rows(design, filter, count);
  return design;
}

bool TableDesigner::learns_only_levels() const {
  bool learns = terms_.drop_outliers.has_value();
  const auto look = [&](const Expression& node) { learns = learns || node.is_call("scale"); };
  for (const Variable& variable : formula_.variables) {
    learns = learns || variable.spline || (variable.category && !variable.is_column_category());
    for_each_node(variable.expression, look);
  }
  for (const Expression& offset : formula_.offsets) for_each_node(offset, look);
  return !learns;
}

/// A block with the memory that it points into.
struct TableDesigner::OwnedBlock {
  StoredColumns columns;
  std::vector<double> target;
  std::vector<double> weights;
  std::vector<double> offsets;
  std::shared_ptr<const void> table;
  ClusterNumbering::Numbers clusters;
  std::vector<int> groups;
  std::vector<double> targets;

  RowBlock view() const {
    RowBlock block{columns.view, target, weights, offsets, groups};
    if (!targets.empty())
      block.targets = MatrixView::by_columns(targets.data(), std::ssize(target),
                                             std::ssize(targets) / std::ssize(target));
    block.clusters = spans_of(clusters);
    return block;
  }
};

TableDesigner::OwnedBlock TableDesigner::make_block(const ColumnLayout& layout,
                                                    const RowSelection& rows) const {
  OwnedBlock block{layout.store(rows, table_.threads), targets(rows), weights(rows),
                   rows.offsets(layout.recipe()), table_.storage};
  if (const auto labels = cluster_labels(rows); clusters_)
    block.clusters = clusters_->numbers({labels.begin(), labels.end()});
  if (groups_) block.groups = groups_->groups_of(rows, table_.threads);
  block.targets.reserve(formula_.targets.size() * rows.size());
  for (const Expression& target : formula_.targets)
    block.targets.append_range(rows.targets(target, terms_.loss, {}));
  return block;
}

/// With its targets, weight, offset and place.
double TableDesigner::row_bytes(const ColumnLayout& layout) const {
  return layout.row_bytes() + 32 + 8 * static_cast<double>(formula_.targets.size());
}

double TableDesigner::budget_for(const ColumnLayout& layout) const {
  return memory_budget(table_.memory, row_bytes(layout) * static_cast<double>(table_.rows));
}

Index TableDesigner::block_rows(const ColumnLayout& layout) const {
  return static_cast<Index>(std::max(64.0, stretch_bytes(budget_for(layout)) / row_bytes(layout)));
}

void TableDesigner::for_each_block(
    const ColumnLayout& layout, Index most_rows, const RowFilter& filter,
    const std::function<void(Index, const RowSelection&, Index, const RowBlock&)>& visit) const {
  for_each_stretch(filter, [&](Index stretch, const RowSelection& rows) {
    for (Index first = 0; first < rows.size(); first += most_rows) {
      const RowSelection part = rows.part(first, std::min(most_rows, rows.size() - first));
      visit(stretch, rows, first, make_block(layout, part).view());
    }
  });
}

void TableDesigner::attach_rows(Design& design, const RowFilter& filter, Index count) const {
  const ColumnLayout layout(*design.recipe);

  const bool held =
      !table_.release && row_bytes(layout) * static_cast<double>(std::min(count, table_.rows)) <=
                             budget_for(layout) / 2;

  std::shared_ptr<OwnedBlock> whole;
  if (held)
    for_each_stretch(filter, [&](Index, const RowSelection& rows) {
      whole = std::make_shared<OwnedBlock>(make_block(layout, rows));
    });
  design.storage = whole;
  design.stream = nullptr;
  if (whole && ranks() == nullptr) {
    design.rows = whole->view();
    return;
  }

  design.rows = {layout.shape()};
  design.rows.targets.columns = std::ssize(formula_.targets);
  design.stream = std::make_shared<RowStream>(RowStream{
      [=, self = shared_from_this(), recipe = design.recipe,
       most_rows = block_rows(layout)](const BlockVisitor& visit) {
        if (whole) visit(whole->view());
        if (held) return;
        self->for_each_block(
            layout, most_rows, filter,
            [&](Index, const RowSelection&, Index, const RowBlock& block) { visit(block); });
      },
      count, table_.ranks});
}

Design make_design(const Table& table, const TableTerms& terms) {
  return std::make_shared<TableDesigner>(table, terms)->design();
}

}  // namespace talweg
