#include "core/output/report/effects.hpp"

#include <fmt/format.h>

#include "core/formula/recipe.hpp"
#include "core/output/report/figure.hpp"
#include "core/output/text_table.hpp"
#include "core/study/study_rows.hpp"
#include "core/table/dates.hpp"
#include "talweg/error.hpp"
#include "talweg/predictor.hpp"

namespace talweg::report {
namespace {

constexpr std::size_t kMostEffects = 40;
constexpr std::size_t kMostLevels = 20;
constexpr std::size_t kMostPartnerLevels = 6;

using Varied = std::vector<std::pair<Index, Vector>>;  ///< Columns, each with a value a row.

/// The commonest first, without any that is so rare beside it that its estimate would be wild.
Vector by_frequency(const Vector& values) {
  constexpr Index kRare = 100;
  std::map<double, Index> counts;
  for (const double value : values) ++counts[value];
  Vector distinct = distinct_values(values);
  std::ranges::stable_sort(distinct, std::greater(), [&](double value) { return counts[value]; });
  const Index most = counts[distinct.front()];
  std::erase_if(distinct,
                [&](double value) { return counts[value] < 5 && kRare * counts[value] < most; });
  return distinct;
}

/// One of the values themselves, so that a whole number stays whole.
double percentile(Vector values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

std::string shown_value(const Column& column, double value) {
  return column.kind == ColumnKind::date     ? spell_date(std::round(value))
         : column.kind == ColumnKind::number ? format_plainly(value, 5)
                                             : spelling_of(column, value);
}

class EffectFinder {
 public:
  EffectFinder(const Fit& fit, const Table& table)
      : model_(fit.model),
        recipe_(*fit.model.recipe),
        table_(table),
        names_(table),
        used_(used_columns()),
        rows_(table, used_.front(), used_),
        made_{.columns = table.columns} {
    made_.place = [](Index) { return std::string(); };
    for (const Variable& variable : recipe_.variables) {
      if (variable.is_column_category()) categories_.insert(names_.at(variable.expression.text));
    }
    options_.original_units = model_.smearing.has_value();
    find_typical();
  }

  Effects run(std::span<const double> term_sizes, std::size_t most_curves) {
    Effects found{.bands = model_.covariance != nullptr, .predicted = predicted_name()};
    std::map<Index, double> sizes = column_sizes(term_sizes);
    found.columns = std::ssize(sizes);
    found.without_effect = static_cast<Index>(
        std::erase_if(sizes, [](const auto& entry) { return entry.second == 0; }));
    std::vector<std::pair<Index, double>> order(sizes.begin(), sizes.end());
    std::ranges::stable_sort(order, std::greater(), &std::pair<Index, double>::second);
    order.resize(std::min(order.size(), rows_.size() > 0 ? kMostEffects : 0));
    for (const auto& entry : order) found.largest.push_back(measure(entry.first));
    std::erase_if(found.largest, [](const Effect& effect) { return std::isnan(effect.size); });
    std::ranges::stable_sort(found.largest, std::greater(), &Effect::size);
    if (found.bands) options_.interval = Interval::confidence;
    for (Effect& effect :
         std::span(found.largest).first(std::min(found.largest.size(), most_curves))) {
      trace_curves(effect);
      found.typical.push_back(describe_typical(effect.column - table_.columns.data()));
    }
    for (const Expression& offset : recipe_.offsets) {
      for (const std::string& name : names_in(offset)) {
        if (!sizes.contains(names_.at(name)))
          found.typical.push_back(describe_typical(names_.at(name)));
      }
    }
    return found;
  }

 private:
  std::vector<std::size_t> used_columns() const {
    std::set<std::string> names = names_in(recipe_.target);
    for (const Variable& variable : recipe_.variables) names.merge(names_in(variable.expression));
    for (const Expression& offset : recipe_.offsets) names.merge(names_in(offset));
    std::vector<std::size_t> columns;
    columns.reserve(names.size());
    for (const std::string& name : names) columns.push_back(names_.at(name));
    return columns;
  }

  bool is_category(Index column) const {
    return table_.columns[column].kind == ColumnKind::text || categories_.contains(column);
  }

  /// In the sample, less any that the fit dropped as outliers.
  Vector values_of(Index column) const {
    Vector values = rows_.values(column);
    const auto range =
        std::ranges::find(model_.ranges, table_.columns[column].name, &TrainingRange::column);
    if (range != model_.ranges.end()) {
      for (double& value : values) value = std::clamp(value, range->min, range->max);
    }
    return values;
  }

  /// Medians, and commonest levels. Nested categories take the levels of a row that has them.
  void find_typical() {
    typical_.resize(table_.columns.size());
    if (rows_.size() == 0) return;
    std::vector<bool> alike(rows_.size(), true);
    for (const std::size_t j : used_) {
      const Vector all = rows_.values(j);
      if (!is_category(static_cast<Index>(j))) {
        typical_[j] = percentile(all, 0.5);
        continue;
      }
      Vector values;
      for (std::size_t i = 0; i < all.size(); ++i) {
        if (alike[i]) values.push_back(all[i]);
      }
      typical_[j] = by_frequency(values).front();
      for (std::size_t i = 0; i < all.size() && !recipe_.cells.empty(); ++i)
        alike[i] = alike[i] && all[i] == typical_[j];
    }
  }

  std::string describe_typical(Index column) const {
    return table_.columns[column].name + " = " +
           shown_value(table_.columns[column], typical_[column]);
  }

  std::string predicted_name() const {
    const std::string target = spell(recipe_.target, Spelling::label);
    if (model_.labels.names.size() == 2) {
      return recipe_.target.kind == Expression::Kind::name
                 ? fmt::format("probability of {} = {}", target, model_.labels.names[1])
                 : "probability of " + target;
    }
    return options_.original_units ? *names_in(recipe_.target).begin() : target;
  }

  /// Also notes which columns share a term.
  std::map<Index, double> column_sizes(std::span<const double> term_sizes) {
    std::vector<std::set<Index>> of_variable;
    for (const Variable& variable : recipe_.variables) {
      std::set<Index>& columns = of_variable.emplace_back();
      for (const std::string& name : names_in(variable.expression)) columns.insert(names_.at(name));
    }
    std::map<Index, double> sizes;
    std::map<std::pair<Index, Index>, double> shared;
    const std::vector<Term>& terms = model_.basis.terms;
    for (Index j = model_.basis.first_slope(); j < model_.basis.size(); ++j) {
      std::set<Index> columns;
      for (Index k = j; k != kNone; k = terms[k].parent) {
        for (const Power& power : recipe_.columns[terms[k].column])
          columns.insert_range(of_variable[power.variable]);
      }
      for (const Index column : columns) {
        sizes[column] = std::hypot(sizes[column], term_sizes[j]);
        for (const Index other : columns) {
          if (other != column && term_sizes[j] > 0) shared[{column, other}] += term_sizes[j];
        }
      }
    }
    for (const auto& [pair, size] : shared) {
      auto& partner = partners_.try_emplace(pair.first, pair.second, size).first->second;
      if (size > partner.second) partner = {pair.second, size};
    }
    return sizes;
  }

  Vector predict_rows(const Varied& settings, Index first, Index count) {
    made_.rows = count;
    for (const std::size_t j : used_) {
      made_.columns[j].values = MatrixView::by_columns(&typical_[j], count, 1);
      made_.columns[j].values.row_stride = 0;
    }
    for (const auto& [column, values] : settings)
      made_.columns[column].values = MatrixView::by_columns(&values[first], count, 1);
    return Predictor(model_, options_, table_.threads, false).predict(made_);
  }

  /// A made-up row may have levels that never met, or lie outside a function's domain.
  std::vector<std::array<double, 3>> predict_at(const Varied& settings) {
    const Index count = std::ssize(settings[0].second);
    std::vector<std::array<double, 3>> points(count, {NAN, NAN, NAN});
    const auto fill = [&](Index first, Index rows) {
      try {
        const Vector numbers = predict_rows(settings, first, rows);
        const Index width = std::ssize(numbers) / rows;
        for (Index i = 0; i < rows; ++i)
          std::copy_n(&numbers[i * width], width, points[first + i].begin());
        return true;
      } catch (const InputError&) {
        return false;
      }
    };
    if (fill(0, count)) return points;
    for (Index row = 0; row < count; ++row) fill(row, 1);
    return points;
  }

  Effect measure(Index column) {
    constexpr int kPoints = 19;
    Effect effect{&table_.columns[column]};
    const Vector sample = values_of(column);
    const bool category = is_category(column);
    Vector values = category ? by_frequency(sample)
                             : grid(percentile(sample, 0.05), percentile(sample, 0.95), kPoints);
    double importance = 1;
    if (!category && values.front() == values.back()) {
      // It has one value in nine tenths of the rows, and counts for less as the others get rarer.
      const auto others = std::ssize(sample) - std::ranges::count(sample, values.front());
      importance = 10 * static_cast<double>(others) / static_cast<double>(sample.size());
      values = grid(std::ranges::min(sample), std::ranges::max(sample), kPoints);
    }
    values.resize(std::min<std::size_t>(values.size(), 200));
    Vector known;
    Vector predictions;
    const auto points = predict_at({{column, values}});
    for (std::size_t k = 0; k < points.size(); ++k) {
      if (std::isnan(points[k][0])) continue;
      known.push_back(values[k]);
      predictions.push_back(points[k][0]);
    }
    if (known.empty()) return {.size = NAN};
    const auto [least, greatest] = std::ranges::minmax_element(predictions);
    effect.size = importance * (*greatest - *least);
    const std::array ends =
        category ? std::array{least - predictions.begin(), greatest - predictions.begin()}
                 : std::array<Index, 2>{0, std::ssize(known) - 1};
    for (std::size_t end = 0; end < 2; ++end) {
      effect.ends.at(end) = shown_value(*effect.column, known[ends.at(end)]);
      effect.end_predictions.at(end) = predictions[ends.at(end)];
    }
    return effect;
  }

  /// The commonest levels in their own order, or a low, a middling and a high value.
  Vector partner_values(Index partner) const {
    const Vector sample = values_of(partner);
    Vector values = by_frequency(sample);
    if (!is_category(partner) && distinct_values(sample).size() > 3)
      values = {percentile(sample, 0.1), percentile(sample, 0.5), percentile(sample, 0.9)};
    values.resize(std::min(values.size(), kMostPartnerLevels));
    return distinct_values(values);
  }

  void trace_curves(Effect& effect) {
    constexpr int kPoints = 121;
    const Index column = effect.column - table_.columns.data();
    const Vector sample = values_of(column);
    const Index different = std::ssize(distinct_values(sample));
    if (is_category(column) || (different == 2 && used_.size() > 2)) {
      Vector distinct = by_frequency(sample);
      effect.all_levels = std::max(different, std::ssize(effect.column->levels));
      distinct.resize(std::min(distinct.size(), kMostLevels));
      effect.values = distinct_values(distinct);
      for (const double value : effect.values)
        effect.levels.push_back(shown_value(*effect.column, value));
    } else {
      const auto [low, high] = std::ranges::minmax(sample);
      effect.values = grid(low, high, kPoints);
    }
    const auto partner = partners_.find(column);
    // Nested levels meet only in some rows, and a category's partner is drawn in its own figure.
    if (partner == partners_.end() ||
        (!effect.levels.empty() &&
         (!recipe_.cells.empty() || !is_category(partner->second.first)))) {
      effect.curves.push_back({"", predict_at({{column, effect.values}})});
      return;
    }
    const Index other = partner->second.first;
    effect.partner = table_.columns[other].name;
    const std::string prefix =
        table_.columns[other].kind == ColumnKind::text || effect.partner.size() > 16
            ? ""
            : effect.partner + " = ";
    for (const double value : partner_values(other)) {
      effect.curves.push_back(
          {prefix + shown_value(table_.columns[other], value),
           predict_at({{column, effect.values}, {other, Vector(effect.values.size(), value)}})});
      if (is_category(other) && effect.levels.empty()) keep_to_level(effect, sample, other, value);
    }
  }

  /// Ends the last curve where the rows of its level do.
  void keep_to_level(Effect& effect, const Vector& sample, Index category, double level) const {
    const Vector levels = rows_.values(category);
    Vector own;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      if (levels[i] == level) own.push_back(sample[i]);
    }
    const auto [low, high] = std::ranges::minmax(own);
    const double step = effect.values[1] - effect.values[0];
    for (std::size_t k = 0; k < effect.values.size(); ++k) {
      if (effect.values[k] < low - step || effect.values[k] > high + step)
        effect.curves.back().points[k] = {NAN, NAN, NAN};
    }
  }

  const Model& model_;
  const Recipe& recipe_;
  const Table& table_;
  ColumnNames names_;
  std::vector<std::size_t> used_;
  StudyRows rows_;
  Table made_;  ///< The table's columns, with made-up values.
  std::set<Index> categories_;
  Vector typical_;
  std::map<Index, std::pair<Index, double>> partners_;  ///< Each column's closest, and how close.
  PredictOptions options_;
};

}  // namespace

Effects find_effects(const Fit& fit, const Table& table, std::span<const double> term_sizes,
                     std::size_t most_curves) {
  return EffectFinder(fit, table).run(term_sizes, most_curves);
}

}  // namespace talweg::report
