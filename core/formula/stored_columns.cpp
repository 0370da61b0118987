#include "core/formula/stored_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/base/memory.hpp"
#include "core/base/option.hpp"
#include "core/base/threads.hpp"
#include "core/formula/features.hpp"
#include "core/formula/level_finder.hpp"
#include "core/table/column_store.hpp"
#include "talweg/backend/large_vector.hpp"

namespace talweg {
namespace {

/// The table's column that a stored one merely repeats, or null.
const Column* raw_column(const Recipe& recipe, const Monomial& monomial, const RowSelection& rows) {
  const Variable& variable = recipe.variables[monomial[0].variable];
  const bool raw = monomial.size() == 1 && monomial[0].exponent == 1 && !variable.category &&
                   variable.expression.kind == Expression::Kind::name;
  return raw ? &rows.column(variable.expression.text) : nullptr;
}

/// The table's own memory, if the stored columns are raw, and either contiguous or at even
/// distances.
std::optional<StoredColumns> view_in_place(const Recipe& recipe, const RowSelection& rows) {
  std::optional<MatrixView> whole;
  const auto starts = std::make_shared<std::vector<Index>>();
  bool even = true;
  for (const Monomial& monomial : recipe.columns) {
    const Column* column = raw_column(recipe, monomial, rows);
    const std::optional<MatrixView> next = column != nullptr ? rows.view(*column) : std::nullopt;
    if (!next) return std::nullopt;
    if (!whole) whole = next;
    const auto bytes = static_cast<Index>(reinterpret_cast<std::uintptr_t>(next->data) -
                                          reinterpret_cast<std::uintptr_t>(whole->data));
    if (next->precision != whole->precision || next->row_stride != whole->row_stride ||
        bytes % whole->element_bytes() != 0)
      return std::nullopt;
    const Index place = std::ssize(*starts);
    starts->push_back(bytes / whole->element_bytes());
    if (place == 1) whole->column_stride = starts->back();
    even = even &&
           (place == 0 || (starts->back() > 0 && starts->back() == place * whole->column_stride));
  }
  // More columns than this are read faster from one copy.
  constexpr std::size_t kMaxScattered = 128;
  if (!whole || (!even && (whole->row_stride != 1 || starts->size() > kMaxScattered)))
    return std::nullopt;
  whole->columns = std::ssize(*starts);
  if (even) return StoredColumns{*whole, nullptr};
  whole->column_stride = std::max<Index>(whole->rows, 2);
  whole->column_starts = starts->data();
  return StoredColumns{*whole, starts};
}

std::vector<double> variable_values(const Recipe& recipe, Index index, const RowSelection& rows) {
  const Variable& variable = recipe.variables[index];
  if (!variable.category) return rows.evaluate(variable, recipe.scales);
  std::vector<double> codes = rows.level_codes(recipe, index);
  const auto unseen = std::ranges::find_if(codes, [](double code) { return std::isnan(code); });
  if (unseen == codes.end()) return codes;
  const Index row = unseen - codes.begin();
  const std::string known = listed(recipe.levels[index].names);
  if (!variable.is_column_category()) {
    rows.fail(row, variable.expression,
              fmt::format("the model knows only the levels {} of {}, and cannot predict", known,
                          variable.label()));
  }
  const Column& column = rows.column(variable.expression.text);
  rows.fail(
      row, variable.expression,
      fmt::format("the model knows only the levels {}, and cannot predict ({} leaves such "
                  "rows empty)",
                  known, spelt(Option::missing, spelling_of(column, rows.values(column)[row]))));
}

void require_known_cells(const Recipe& recipe, const RowSelection& rows) {
  for (const auto& [variables, seen] : recipe.cells) {
    const std::vector<double> codes = rows.seen_cell_codes(recipe, variables);
    const auto unseen = std::ranges::find_if(codes, [](double code) { return std::isnan(code); });
    if (unseen == codes.end()) continue;
    Expression all{Expression::Kind::chain};
    for (const Index k : variables) all.arguments.push_back(recipe.variables[k].expression);
    rows.fail(unseen - codes.begin(), all,
              "the model had no rows with these levels together, and cannot predict");
  }
}

}  // namespace

ColumnLayout::ColumnLayout(const Recipe& recipe) : recipe_(recipe) {
  std::vector<std::int32_t>& slot_of = *slot_of_;
  std::map<Monomial, std::int32_t> slots;
  Monomial pattern;
  for (const Monomial& column : recipe.columns) {
    pattern = column;
    for (Power& power : pattern) {
      if (recipe.variables[power.variable].category) power.level = 0;
    }
    slot_of.push_back(slots.try_emplace(pattern, slots.size()).first->second);
  }
  // A slot costs more than a dense column does.
  absorbed_slots_ = recipe.absorbs_as_offsets() ? 0 : std::ssize(recipe.absorbed);
  sparse_ = recipe.columns.size() >= 2 * slots.size() + 8 || absorbed_slots_ > 0;
  if (!sparse_) std::iota(slot_of.begin(), slot_of.end(), 0);
  for (Index column = 0; column < std::ssize(recipe.columns); ++column) {
    if (slot_of[column] == std::ssize(slots_)) slots_.push_back({column});
    if (!sparse_) continue;
    std::size_t combination = 0;
    std::size_t combinations = 1;
    for (const Power& power : recipe.columns[column]) {
      if (!recipe.variables[power.variable].category) continue;
      const std::size_t levels = recipe.levels[power.variable].names.size();
      combination = combination * levels + power.level;
      combinations *= levels;
    }
    std::vector<std::int32_t>& by_levels = slots_[slot_of[column]].by_levels;
    if (by_levels.empty())
      require_memory(4 * static_cast<double>(combinations), "the combinations of levels");
    by_levels.resize(combinations, kNone);
    by_levels[combination] = static_cast<std::int32_t>(column);
  }
  for (Index k = 0; k < absorbed_slots_; ++k) {
    slot_of.insert(slot_of.end(), recipe.levels[recipe.absorbed[k].variable].names.size(),
                   static_cast<std::int32_t>(std::ssize(slots_) + k));
  }
}

MatrixView ColumnLayout::shape() const {
  static constexpr Index kNoEntries = 0;
  MatrixView view = MatrixView::by_columns(static_cast<const double*>(nullptr), 0,
                                           std::ssize(*slot_of_) + recipe_.features);
  if (recipe_.features > 0) {
    view.row_starts = &kNoEntries;
    view.slots = recipe_.entries_per_row;
  } else if (sparse_) {
    view.slots = std::ssize(slots_) + absorbed_slots_;
    view.slot_of = slot_of_->data();
  }
  return view;
}

void ColumnLayout::write_absorbed(const RowSelection& rows, double* values, std::int32_t* places,
                                  Index stride) const {
  Index first_column = std::ssize(recipe_.columns);
  for (Index k = 0; k < absorbed_slots_; ++k) {
    const Index variable = recipe_.absorbed[k].variable;
    const Index start = (std::ssize(slots_) + k) * stride;
    std::fill_n(values + start, rows.size(), 1.0);
    std::ranges::transform(
        variable_values(recipe_, variable, rows), places + start, [&](double level) {
          return static_cast<std::int32_t>(first_column + static_cast<Index>(level));
        });
    first_column += std::ssize(recipe_.levels[variable].names);
  }
}

/// A variable at a time, so that only one is held besides the result.
void ColumnLayout::write(const RowSelection& rows, double* values, std::int32_t* places,
                         Index stride) const {
  const Index count = rows.size();
  std::vector<std::vector<std::pair<Index, Power>>> uses(recipe_.variables.size());
  std::vector<bool> started(slots_.size());
  for (Index slot = 0; slot < std::ssize(slots_); ++slot) {
    if (sparse_) std::fill_n(places + slot * stride, count, 0);
    const Monomial& monomial = recipe_.columns[slots_[slot].first];
    if (const Column* column = raw_column(recipe_, monomial, rows)) {
      rows.copy(*column, values + slot * stride);
      started[slot] = true;
    } else {
      for (const Power& power : monomial) uses[power.variable].emplace_back(slot, power);
    }
  }
  const std::vector<double> ones(count, 1);
  for (Index variable = 0; variable < std::ssize(uses); ++variable) {
    // A category of one level makes no column, but must still refuse other levels.
    if (uses[variable].empty() &&
        (!recipe_.variables[variable].category ||
         std::ranges::contains(recipe_.absorbed, variable, &Absorbed::variable)))
      continue;
    const std::vector<double> factors = variable_values(recipe_, variable, rows);
    const std::optional<Spline>& spline = recipe_.variables[variable].spline;
    std::vector<const Spline::Piece*> pieces(spline ? count : 0);
    for (std::size_t i = 0; spline && i < pieces.size(); ++i)
      pieces[i] = &spline->piece_at(factors[i]);
    const bool category = recipe_.variables[variable].category;
    for (const auto& [slot, power] : uses[variable]) {
      if (category && sparse_) {
        const auto levels = static_cast<std::int32_t>(recipe_.levels[variable].names.size());
        std::int32_t* to = places + slot * stride;
        for (Index i = 0; i < count; ++i)
          to[i] = to[i] * levels + static_cast<std::int32_t>(factors[i]);
        continue;
      }
      double* to = values + slot * stride;
      const double* before = started[slot] ? to : ones.data();
      started[slot] = true;
      if (category) {
        const auto level = static_cast<double>(power.level);
        for (Index i = 0; i < count; ++i)
          to[i] = before[i] * static_cast<double>(factors[i] == level);
        continue;
      }
      for (Index i = 0; i < count; ++i) {
        const double factor = spline ? pieces[i]->value(power.level, factors[i]) : factors[i];
        to[i] = before[i] * (power.exponent == 1 ? factor : std::pow(factor, power.exponent));
        if (!std::isfinite(to[i]))
          rows.fail(i, recipe_.variables[variable].expression,
                    recipe_.name(recipe_.columns[slots_[slot].first]) + " overflows");
      }
    }
  }
  require_known_cells(recipe_, rows);
  write_absorbed(rows, values, places, stride);
  for (Index slot = 0; slot < std::ssize(slots_) && sparse_; ++slot) {
    if (!started[slot]) std::ranges::copy(ones, values + slot * stride);
    for (std::int32_t& place : std::span(places + slot * stride, count))
      place = slots_[slot].by_levels[place];
  }
}

StoredColumns ColumnLayout::store(const RowSelection& rows, int threads) const {
  if (recipe_.features > 0) return stored_features(recipe_, rows);
  if (std::optional<StoredColumns> borrowed = sparse_ ? std::nullopt : view_in_place(recipe_, rows))
    return *std::move(borrowed);
  const Index count = rows.size();
  require_memory(row_bytes() * static_cast<double>(count),
                 fmt::format("{} terms on {} rows", slot_of_->size(), count));
  struct Storage {
    ColumnStore values;
    std::unique_ptr<std::int32_t[]> places;
    std::shared_ptr<const void> slot_of;
  };
  const Index slots = std::ssize(slots_) + absorbed_slots_;
  const std::size_t places = sparse_ ? slots * count : 0;
  const auto storage = std::make_shared<Storage>(Storage{
      {slots, count, false}, std::make_unique_for_overwrite<std::int32_t[]>(places), slot_of_});
  prefer_huge_pages(storage->places.get(), sizeof(std::int32_t) * places);
  // Each part looks all the levels up anew, and must outweigh that.
  Index length = 16384;
  for (const Levels& levels : recipe_.levels) length = std::max(length, std::ssize(levels.names));
  for_each_index((count + length - 1) / length, threads, [&](Index part) {
    const Index first = part * length;
    write(rows.part(first, std::min(length, count - first)), storage->values.column(0) + first,
          sparse_ ? storage->places.get() + first : nullptr, count);
  });
  MatrixView view = shape();
  view.data = storage->values.column(0);
  view.rows = view.column_stride = count;
  if (sparse_) view.places = storage->places.get();
  return {view, storage};
}

}  // namespace talweg
