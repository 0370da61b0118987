#include "core/formula/stored_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/base/memory.hpp"
#include "core/base/option.hpp"
#include "core/base/threads.hpp"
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
  std::map<Monomial, std::int32_t> slots;
  for (Monomial pattern : recipe.columns) {
    for (Power& power : pattern) {
      if (recipe.variables[power.variable].category) power.level = 0;
    }
    slot_of_.push_back(slots.emplace(std::move(pattern), slots.size()).first->second);
  }
  // A slot costs more than a dense column does.
  sparse_ = recipe.columns.size() >= 2 * slots.size() + 8;
  if (!sparse_) std::iota(slot_of_.begin(), slot_of_.end(), 0);
  for (Index column = 0; column < std::ssize(recipe.columns); ++column) {
    if (slot_of_[column] == std::ssize(slots_)) slots_.push_back({column});
    if (!sparse_) continue;
    std::size_t combination = 0;
    std::size_t combinations = 1;
    for (const Power& power : recipe.columns[column]) {
      if (!recipe.variables[power.variable].category) continue;
      const std::size_t levels = recipe.levels[power.variable].names.size();
      combination = combination * levels + power.level;
      combinations *= levels;
    }
    require_memory(4 * static_cast<double>(combinations), "the combinations of levels");
    std::vector<std::int32_t>& by_levels = slots_[slot_of_[column]].by_levels;
    by_levels.resize(combinations, kNone);
    by_levels[combination] = static_cast<std::int32_t>(column);
  }
}

MatrixView ColumnLayout::shape() const {
  MatrixView view =
      MatrixView::by_columns(static_cast<const double*>(nullptr), 0, std::ssize(slot_of_));
  view.slots = sparse_ ? std::ssize(slots_) : 0;
  return view;
}

/// A variable at a time, so that only one is held besides the result.
void ColumnLayout::write(const RowSelection& rows, double* values, std::int32_t* places,
                         Index stride) const {
  const Index count = rows.size();
  std::vector<std::vector<std::pair<Index, Power>>> uses(recipe_.variables.size());
  std::vector<bool> started(slots_.size());
  for (Index slot = 0; slot < std::ssize(slots_); ++slot) {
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
    if (uses[variable].empty() && !recipe_.variables[variable].category) continue;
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
  for (Index slot = 0; slot < std::ssize(slots_) && sparse_; ++slot) {
    if (!started[slot]) std::ranges::copy(ones, values + slot * stride);
    for (std::int32_t& place : std::span(places + slot * stride, count))
      place = slots_[slot].by_levels[place];
  }
}

StoredColumns ColumnLayout::store(const RowSelection& rows, int threads) const {
  if (std::optional<StoredColumns> borrowed = view_in_place(recipe_, rows))
    return *std::move(borrowed);
  const Index count = rows.size();
  require_memory(row_bytes() * static_cast<double>(count),
                 fmt::format("{} terms on {} rows", slot_of_.size(), count));
  struct Storage {
    ColumnStore values;
    std::vector<std::int32_t> places;
    std::vector<std::int32_t> slot_of;
  };
  const auto storage = std::make_shared<Storage>(
      Storage{{std::ssize(slots_), count, false},
              large_vector<std::int32_t>(sparse_ ? slots_.size() * count : 0),
              slot_of_});
  constexpr Index kPart = 16384;
  for_each_index((count + kPart - 1) / kPart, threads, [&](Index part) {
    const Index first = part * kPart;
    write(rows.part(first, std::min(kPart, count - first)), storage->values.column(0) + first,
          sparse_ ? &storage->places[first] : nullptr, count);
  });
  MatrixView view = MatrixView::by_columns(storage->values.column(0), count, std::ssize(slot_of_));
  if (sparse_) {
    view.slots = std::ssize(slots_);
    view.places = storage->places.data();
    view.slot_of = storage->slot_of.data();
  }
  return {view, storage};
}

}  // namespace talweg
