#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/dataset/device_rows.hpp"
#include "core/formula/features.hpp"
#include "core/formula/table_design.hpp"
#include "core/model/absorbed.hpp"
#include "core/model/extrapolation.hpp"
#include "core/model/model_set.hpp"
#include "core/model/outputs.hpp"
#include "core/model/recipe_of.hpp"
#include "core/model/scorer.hpp"
#include "core/objective/family.hpp"
#include "core/table/cells.hpp"
#include "core/table/stream_table.hpp"
#include "talweg/error.hpp"
#include "talweg/predictor.hpp"

namespace talweg {
namespace {

/// Unknown if the model does not record it.
std::optional<Notation> notation_of(const Recipe& recipe, const std::string& column) {
  if (!recipe.notations) return std::nullopt;
  const auto found = recipe.notations->find(column);
  return found == recipe.notations->end() ? Notation() : found->second;
}

ColumnUse text_use(const Recipe& recipe, const std::string& column) {
  const std::optional<Notation> notation = notation_of(recipe, column);
  return !notation || notation->form == Notation::Form::words ? ColumnUse::words : ColumnUse::text;
}

/// What each of an expression's columns must hold, given its levels if it has any.
std::map<std::string, ColumnUse> uses_in(const Recipe& recipe, const Expression& expression,
                                         const Levels& levels = {}) {
  const std::set<std::string> texts = levels.names.size() == levels.numbers.size()
                                          ? text_names_in(expression)
                                          : names_in(expression);
  std::map<std::string, ColumnUse> uses;
  for (const std::string& name : names_in(expression))
    uses[name] = texts.contains(name) ? text_use(recipe, name) : ColumnUse::number;
  return uses;
}

/// What each column that the predictions need must hold.
std::map<std::string, ColumnUse> needs_of(const Model& model, const Recipe& recipe) {
  std::map<std::string, ColumnUse> needs;
  if (model.set && model.set->grouping) {
    for (const Grouping::Key& key : model.set->grouping->keys)
      needs[key.column] =
          key.levels.names.empty() ? ColumnUse::number : text_use(recipe, key.column);
  }
  for (std::size_t k = 0; k < recipe.variables.size(); ++k)
    needs.merge(uses_in(recipe, recipe.variables[k].expression, recipe.levels[k]));
  for (const Expression& offset : recipe.offsets) needs.merge(uses_in(recipe, offset));
  return needs;
}

Index find_needed(const ColumnNames& names, const std::string& name) {
  try {
    return names.at(name);
  } catch (const InputError& error) {
    throw InputError(fmt::format("the model needs column {}, but {}", name, error.what()));
  }
}

void require_numbers(const Column& column) {
  if (!column.fault.empty()) throw InputError(column.fault);
  if (column.kind == ColumnKind::text && !column.levels.empty()) {
    throw InputError(
        fmt::format("column {} holds text, such as '{:.40}', where the model needs numbers",
                    column.name, column.levels.front()));
  }
}

/// Among the plain numbers of groups, a text is just a new group. A table on disk may not list all.
bool may_hold_new_labels(const Recipe& recipe, const Table& table, const std::string& name) {
  const auto reads = [&](const Expression& expression) {
    return names_in(expression).contains(name);
  };
  return notation_of(recipe, name) == Notation() && !table.release &&
         std::ranges::none_of(recipe.variables, reads, &Variable::expression) &&
         std::ranges::none_of(recipe.offsets, reads);
}

std::string in_words(const Notation& notation) {
  using Form = Notation::Form;
  return notation.form == Form::date                                            ? "dates"
         : notation.form == Form::boolean || notation.form == Form::truth_words ? "truth values"
         : notation.sign.empty() ? "plain numbers"
                                 : "numbers with " + notation.sign;
}

/// Numbers that are written in another way than the fit's were are seldom in the same unit.
void require_notation(const Table& table, const Column& column,
                      const std::optional<Notation>& fitted) {
  using Form = Notation::Form;
  const Notation& given = column.notation;
  const std::string sign = fitted ? fitted->sign : "";
  const bool other_sign =
      !given.sign.empty() && given.sign != sign && (!sign.empty() || given.sign == "%");
  const bool other_form =
      fitted && ((given.form == Form::date) != (fitted->form == Form::date) ||
                 (given.form == Form::truth_words && fitted->form == Form::plain));
  for (Index row = 0; row < table.rows && (other_sign || other_form); ++row) {
    if (std::isnan(column.values(row, 0))) continue;
    throw InputError(fmt::format("{}, column {}: it holds {}, but the model was fitted to {}",
                                 table.place(row), column.name, in_words(given),
                                 in_words(fitted.value_or(Notation()))));
  }
}

/// A text such as "NA" is a level if the model knows it as one. Otherwise it is missing.
void drop_spelt_gaps(const Column& column, const Levels& levels, std::vector<Index>& rows) {
  for (Index level = 0; level < std::ssize(column.levels); ++level) {
    const std::string& text = column.levels[level];
    if (!spells_missing(text) || std::ranges::any_of(levels.names, [&](const std::string& name) {
          return name == text ||
                 (column.notation.form == Notation::Form::words && folded(name) == folded(text));
        }))
      continue;
    std::erase_if(rows,
                  [&](Index row) { return column.values(row, 0) == static_cast<double>(level); });
  }
}

}  // namespace

void require_predictors(const Model& model, const MatrixView& columns,
                        std::span<const double> offsets) {
  if (columns.columns != std::ssize(model.column_names)) {
    throw InputError(fmt::format("the model takes {} columns, but there are {}",
                                 model.column_names.size(), columns.columns));
  }
  require_well_formed(columns);
  if (absorbs(model) && offsets.empty() && columns.rows > 0)
    throw InputError("a model with a | in its formula needs a table, with its categories in it");
  if (!offsets.empty() && std::ssize(offsets) != columns.rows)
    throw InputError("there must be one offset for each row");
}

std::vector<double> predict(const Model& model, const MatrixView& columns, int threads,
                            std::span<const double> offsets) {
  return predict(model, columns, PredictOptions(), threads, offsets);
}

std::vector<double> predict(const Model& model, const MatrixView& columns,
                            const PredictOptions& options, int threads,
                            std::span<const double> offsets) {
  if (options.residuals) throw InputError("residuals need a table, with the target in it");
  require_predictors(model, columns, offsets);
  if (columns.on_device()) {
    const Design copy = on_host({{columns, {}, {}, offsets}});
    return predict(model, copy.rows.columns, options, threads, copy.rows.offsets);
  }
  const Outputs outputs(model, options, threads);
  return outputs.of(
      columns, (model.set ? set_margins : margins_of)(model, {columns, {}, {}, offsets}, threads),
      {}, threads);
}

std::optional<TableTerms> terms_of(const Model& model) {
  return model.recipe ? std::optional(model.recipe->terms) : std::nullopt;
}

std::optional<std::string> transformed_target(const Model& model) {
  if (!model.recipe || (model.set && !model.set->grouping) ||
      model.recipe->target.kind == Expression::Kind::name)
    return std::nullopt;
  return spell(model.recipe->target, Spelling::label);
}

std::vector<std::string> missing_of(const Model& model) {
  return model.recipe ? model.recipe->missing : std::vector<std::string>();
}

std::vector<std::string> not_missing_of(const Model& model) {
  return model.recipe ? model.recipe->not_missing : std::vector<std::string>();
}

struct Predictor::State {
  /// How some rows fared.
  struct Score {
    Scorer scorer;
    Extrapolation outside;
    std::string target_fault;
    Index open_intervals = 0;
    Index without_fit = 0;
    bool lacked_weights = false;

    Score& operator+=(const Score& other) {
      scorer += other.scorer;
      outside += other.outside;
      if (target_fault.empty()) target_fault = other.target_fault;
      open_intervals += other.open_intervals;
      without_fit += other.without_fit;
      lacked_weights = lacked_weights || other.lacked_weights;
      return *this;
    }
  };
  const Model& model;
  Outputs outputs;
  int threads;
  bool scored;
  Recipe recipe = recipe_of(model);
  ColumnLayout layout{recipe};
  std::map<std::string, ColumnUse> needs = needs_of(model, recipe);
  std::optional<GroupFinder> groups = model.set && model.set->grouping
                                          ? std::optional(GroupFinder(model.set->grouping))
                                          : std::nullopt;
  std::set<std::string> target_names = scored && model.recipe && (groups || !model.set)
                                           ? names_in(recipe.target)
                                           : std::set<std::string>();
  std::map<std::string, ColumnUse> target_uses =
      uses_in(recipe, recipe.target,
              recipe.target.kind == Expression::Kind::name ? model.labels : Levels());
  /// The column of the weights that a prediction interval goes by, if there is one.
  std::string weights =
      outputs.options().interval == Interval::prediction ? recipe.terms.weights : "";
  std::vector<TrainingRange> ranges = extrapolated_ranges(model, recipe);
  Score total = no_rows(threads);

  Score no_rows(int team) const {
    Score score{{loss_of(model), team}, Extrapolation(ranges)};
    score.scorer.set_threshold(outputs.options().threshold.value_or(0.5));
    return score;
  }

  bool has_target(const ColumnNames& names) const {
    return !target_names.empty() && std::ranges::all_of(target_names, [&](const std::string& name) {
      return names.find(name).has_value();
    });
  }

  std::vector<double> predict(const Table& table, int team, Score& score) const;

  /// Each row's, in the units of the predictions. It is NaN where it is missing.
  std::vector<double> targets(const Table& table, const ColumnNames& names,
                              std::span<const Index> rows) const {
    std::vector<double> all(rows.size(), NAN);
    std::vector<Index> known(rows.begin(), rows.end());
    for (const std::string& name : target_names) {
      const Column& column = table.columns[names.at(name)];
      if (column.kind == ColumnKind::unread) return all;
      if (target_uses.at(name) == ColumnUse::number) require_numbers(column);
      if (!column.complete)
        std::erase_if(known, [&](Index row) { return std::isnan(column.values(row, 0)); });
    }
    const auto& transform = outputs.transform();
    const std::vector<double> found =
        RowSelection(table, names, known)
            .targets(transform ? *transform->argument : recipe.target, model.loss, model.labels);
    for (std::size_t i = 0, k = 0; k < known.size(); ++i) {
      if (rows[i] == known[k]) all[i] = found[k++];
    }
    return all;
  }

  std::vector<double> row_weights(const RowSelection& rows, const ColumnNames& names,
                                  Score& score) const {
    if (weights.empty()) return {};
    if (!names.find(weights) || rows.column(weights).kind == ColumnKind::unread) {
      score.lacked_weights = true;
      return {};
    }
    require_numbers(rows.column(weights));
    return rows.values(rows.column(weights));
  }

  /// For the metrics. `numbers` are the outputs.
  void add_rows(std::vector<double> target, std::vector<double> margins,
                std::span<const double> numbers, Scorer& scorer) const {
    for (Index i = 0; i < std::ssize(margins) && outputs.transform(); ++i)
      margins[i] = numbers[i * outputs.width()];
    const auto each = static_cast<std::size_t>(model.basis.margins());
    for (std::size_t i = 0; i < target.size(); ++i) {
      if (std::isnan(margins[i * each])) target[i] = NAN;
    }
    std::size_t next = 0;
    std::erase_if(margins, [&](double) { return std::isnan(target[next++ / each]); });
    std::erase_if(target, [](double value) { return std::isnan(value); });
    scorer.add({{}, target}, margins);
  }
};

Predictor::Predictor(const Model& model, int threads, bool scored)
    : Predictor(model, PredictOptions(), threads, scored) {}
Predictor::Predictor(const Model& model, const PredictOptions& options, int threads, bool scored)
    : state_(new State{model, {model, options, threads}, threads, scored || options.residuals}) {}
Predictor::~Predictor() = default;

void Predictor::prepare(ReadOptions& options) const {
  options.missing.insert(options.missing.end(), state_->recipe.missing.begin(),
                         state_->recipe.missing.end());
  std::ranges::copy(state_->recipe.not_missing, std::back_inserter(options.not_missing));
  options.select = [&state = *state_](const std::vector<std::string>& all) {
    const ColumnNames names(all);
    std::vector<ColumnUse> uses(all.size(), ColumnUse::skip);
    for (const std::string& name : state.target_names) {
      if (state.has_target(names)) uses[names.at(name)] = state.target_uses.at(name);
    }
    if (const auto place = state.weights.empty() ? std::nullopt : names.find(state.weights))
      uses[*place] = ColumnUse::number;
    std::vector<std::string> absent;
    for (const auto& need : state.needs) {
      if (!names.find(need.first)) absent.push_back(need.first);
    }
    if (absent.size() > 1)
      throw InputError(fmt::format(
          "the model needs columns {:.40}, which the table lacks",
          fmt::join(std::span(absent).first(std::min<std::size_t>(absent.size(), 12)), ", ")));
    for (const auto& [name, use] : state.needs) uses[find_needed(names, name)] = use;
    return uses;
  };
}

std::vector<double> Predictor::State::predict(const Table& table, int team, Score& score) const {
  if (table.features.compressed() ? !needs.empty() : recipe.features > 0) {
    throw InputError(
        recipe.features > 0
            ? "the model was fitted to a libsvm file, and needs one"
            : "the model was not fitted to a libsvm file, so it cannot tell what the features are");
  }
  const ColumnNames names(table);
  std::vector<Index> columns;
  for (const auto& [name, use] : needs) {
    const Column& column = table.columns[columns.emplace_back(find_needed(names, name))];
    if (column.kind == ColumnKind::unread)
      throw InputError(fmt::format("the model needs column {}, which was not read", name));
    if (use != ColumnUse::number) continue;
    if (column.kind == ColumnKind::text && may_hold_new_labels(recipe, table, name)) continue;
    require_numbers(column);
    require_notation(table, column, notation_of(recipe, name));
  }
  const bool residuals = outputs.options().residuals;
  if (residuals && !has_target(names))
    throw InputError("residuals need the target's columns, which the table lacks");
  const Index width = outputs.width();
  std::vector<double> predictions(table.rows * width, NAN);
  // Interactions can make the stored columns far larger than the table.
  const Index stretch = std::max<Index>(
      256,
      static_cast<Index>(32e6 / (layout.row_bytes() +
                                 8 * static_cast<double>(width + table.features.row_entries()))));
  for (Index first = 0; first < table.rows; first += stretch) {
    std::vector<Index> rows =
        complete_rows(table, columns, first, std::min(stretch, table.rows - first));
    for (std::size_t k = 0; k < recipe.variables.size(); ++k) {
      if (recipe.variables[k].is_column_category())
        drop_spelt_gaps(table.columns[names.at(recipe.variables[k].expression.text)],
                        recipe.levels[k], rows);
    }
    keep_binned(recipe.variables, table, names, rows);
    score.without_fit += std::ssize(rows);
    for (const Absorbed& category : recipe.absorbed)
      keep_known(rows, RowSelection(table, names, rows).level_codes(recipe, category.variable));
    score.without_fit -= std::ssize(rows);
    if (rows.empty()) continue;
    const RowSelection selection(table, names, rows);
    const StoredColumns stored = layout.store(selection, team);
    const std::vector<double> offsets = selection.offsets(recipe);
    const std::vector<int> labels =
        groups ? groups->groups_of(selection, team) : std::vector<int>();
    const std::vector<double> margins =
        (model.set ? set_margins : margins_of)(model, {stored.view, {}, {}, offsets, labels}, team);
    std::vector<double> numbers =
        outputs.of(stored.view, margins, row_weights(selection, names, score), team);
    const std::vector<double> actual =
        residuals ? targets(table, names, rows) : std::vector<double>();
    for (Index i = 0; i < std::ssize(rows); ++i) {
      double* own = &numbers[i * width];
      if (model.set && std::isnan(*own)) {
        score.without_fit += groups ? 1 : 0;
      } else if (!std::isfinite(*own))
        throw InputError(table.place(rows[i]) + ": the prediction overflows");
      if (!model.set && std::isnan(own[width - 1])) ++score.open_intervals;
      if (residuals) *own = actual[i] - *own;
      for (Index k = 0; k < width; ++k) predictions[rows[i] * width + k] = own[k];
    }
    score.outside.add(table, names, rows);
    try {
      if (score.target_fault.empty() && !residuals && has_target(names))
        add_rows(targets(table, names, rows), margins, numbers, score.scorer);
    } catch (const InputError& error) {
      score.target_fault = error.what();
    }
    if (table.release) table.release(first, std::min(stretch, table.rows - first));
  }
  return predictions;
}

std::vector<double> Predictor::predict(const Table& table) {
  return state_->predict(table, state_->threads, state_->total);
}

void Predictor::predict_file(const std::string& path, const ReadOptions& options,
                             const PieceWork& work) {
  Index names = state_->model.basis.size() + state_->outputs.width();
  for (const Absorbed& category : state_->recipe.absorbed) names += std::ssize(category.effects);
  stream_in_parallel(path, options, names, [&](const Table& table) {
    State::Score score = state_->no_rows(table.threads);
    auto finish = work(table, state_->predict(table, table.threads, score));
    return [&total = state_->total, score = std::move(score),
            finish = std::move(finish)](std::span<const std::string> notices) {
      total += score;
      finish(notices);
    };
  });
}

std::vector<Metric> Predictor::metrics() const {
  if (!state_->total.target_fault.empty() || state_->total.scorer.errors(nullptr).weight == 0)
    return {};
  return state_->total.scorer.metrics(nullptr);
}

std::vector<std::string> Predictor::notices() const {
  const State::Score& total = state_->total;
  std::vector<std::string> all;
  if (std::string outside = total.outside.notice(); !outside.empty())
    all.push_back(std::move(outside));
  if (total.without_fit > 0) {
    all.push_back(
        fmt::format("no prediction for {} {} whose {}", total.without_fit,
                    total.without_fit == 1 ? "row" : "rows",
                    absorbs(state_->model)
                        ? "level after the | is new, or had no optimum"
                        : "group is new, has no answer, or never had that level of a category"));
  }
  if (total.lacked_weights) {
    all.push_back(fmt::format(
        "the table has no column {}, so each interval is for a row of weight 1", state_->weights));
  }
  if (total.open_intervals > 0) {
    all.push_back(fmt::format("{} of the rows have no interval, for want of a {} above 0",
                              total.open_intervals,
                              state_->weights.empty() ? "variance" : "weight or a variance"));
  }
  return all;
}

Index Predictor::rows_without_fit() const { return state_->total.without_fit; }

const std::string& Predictor::target_fault() const { return state_->total.target_fault; }

}  // namespace talweg
