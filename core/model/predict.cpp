#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/formula/stored_columns.hpp"
#include "core/formula/table_design.hpp"
#include "core/model/scorer.hpp"
#include "core/objective/family.hpp"
#include "core/table/cells.hpp"
#include "core/table/stream_table.hpp"
#include "talweg/error.hpp"
#include "talweg/predictor.hpp"

namespace talweg {
namespace {

/// A model that was fitted to a matrix takes the columns of the same names.
Recipe recipe_of(const Model& model) {
  if (model.recipe) return *model.recipe;
  Recipe recipe;
  for (const std::string& name : model.column_names) {
    recipe.columns.push_back({{std::ssize(recipe.variables)}});
    recipe.variables.push_back({Expression::column(name)});
    recipe.levels.emplace_back();
  }
  return recipe;
}

/// Unknown if the model does not record it.
std::optional<Notation> notation_of(const Recipe& recipe, const std::string& column) {
  if (!recipe.notations) return std::nullopt;
  const auto found = recipe.notations->find(column);
  return found == recipe.notations->end() ? Notation() : found->second;
}

ColumnUse use_for(const Recipe& recipe, const std::string& column, const Levels& levels) {
  if (levels.names.size() == levels.numbers.size()) return ColumnUse::number;
  const std::optional<Notation> notation = notation_of(recipe, column);
  return !notation || notation->form == Notation::Form::words ? ColumnUse::words : ColumnUse::text;
}

/// What each column that the predictions need must hold.
std::map<std::string, ColumnUse> needs_of(const Recipe& recipe) {
  std::map<std::string, ColumnUse> needs;
  for (std::size_t k = 0; k < recipe.variables.size(); ++k) {
    for (const std::string& name : names_in(recipe.variables[k].expression))
      needs[name] = use_for(recipe, name, recipe.levels[k]);
  }
  for (const Expression& offset : recipe.offsets) {
    for (const std::string& name : names_in(offset)) needs[name] = ColumnUse::number;
  }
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

std::vector<double> predict(const Model& model, const MatrixView& columns, int threads,
                            std::span<const double> offsets) {
  if (columns.columns != std::ssize(model.column_names)) {
    throw InputError(fmt::format("the model takes {} columns, but there are {}",
                                 model.column_names.size(), columns.columns));
  }
  if (!offsets.empty() && std::ssize(offsets) != columns.rows)
    throw InputError("there must be one offset for each row");
  std::vector<double> predictions = margins_of(model, {columns, {}, {}, offsets}, threads);
  if (!family_of(model.loss).of_residual)
    std::ranges::transform(predictions, predictions.begin(), family_of(model.loss).mean);
  return predictions;
}

std::optional<TableTerms> terms_of(const Model& model) {
  return model.recipe ? std::optional(model.recipe->terms) : std::nullopt;
}

std::optional<std::string> transformed_target(const Model& model) {
  if (!model.recipe || model.recipe->target.kind == Expression::Kind::name) return std::nullopt;
  return spell(model.recipe->target, Spelling::label);
}

std::vector<std::string> missing_of(const Model& model) {
  return model.recipe ? model.recipe->missing : std::vector<std::string>();
}

std::vector<std::string> not_missing_of(const Model& model) {
  return model.recipe ? model.recipe->not_missing : std::vector<std::string>();
}

struct Predictor::State {
  /// How well some rows were predicted.
  struct Score {
    Scorer scorer;
    std::string target_fault;
  };
  const Model& model;
  int threads;
  bool scored;
  Recipe recipe = recipe_of(model);
  ColumnLayout layout{recipe};
  std::map<std::string, ColumnUse> needs = needs_of(recipe);
  std::set<std::string> target_names =
      scored && model.recipe ? names_in(recipe.target) : std::set<std::string>();
  Score total{{model.loss, threads}};

  bool has_target(const ColumnNames& names) const {
    return !target_names.empty() && std::ranges::all_of(target_names, [&](const std::string& name) {
      return names.find(name).has_value();
    });
  }

  std::vector<double> predict(const Table& table, int team, Score& score) const;

  void add_rows(const Table& table, const ColumnNames& names, std::vector<Index> rows,
                std::vector<double> margins, Scorer& scorer) const {
    for (const std::string& name : target_names) {
      const Column& column = table.columns[names.at(name)];
      if (column.kind == ColumnKind::unread) return;
      if (model.labels.names.empty() || !model.labels.numbers.empty()) require_numbers(column);
      if (column.complete) continue;
      std::size_t next = 0;
      std::erase_if(margins, [&](double) { return std::isnan(column.values(rows[next++], 0)); });
      std::erase_if(rows, [&](Index row) { return std::isnan(column.values(row, 0)); });
    }
    const std::vector<double> target =
        RowSelection(table, names, rows).targets(recipe.target, model.loss, model.labels);
    scorer.add({{}, target}, margins);
  }
};

Predictor::Predictor(const Model& model, int threads, bool scored)
    : state_(new State{model, threads, scored}) {}
Predictor::~Predictor() = default;

void Predictor::prepare(ReadOptions& options) const {
  options.missing.insert(options.missing.end(), state_->recipe.missing.begin(),
                         state_->recipe.missing.end());
  std::ranges::copy(state_->recipe.not_missing, std::back_inserter(options.not_missing));
  options.select = [&state = *state_](const std::vector<std::string>& all) {
    const ColumnNames names(all);
    std::vector<ColumnUse> uses(all.size(), ColumnUse::skip);
    for (const std::string& name : state.target_names) {
      if (state.has_target(names))
        uses[names.at(name)] = use_for(state.recipe, name, state.model.labels);
    }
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
  const ColumnNames names(table);
  std::vector<Index> columns;
  for (const auto& [name, use] : needs) {
    const Column& column = table.columns[columns.emplace_back(find_needed(names, name))];
    if (column.kind == ColumnKind::unread)
      throw InputError(fmt::format("the model needs column {}, which was not read", name));
    if (use != ColumnUse::number) continue;
    require_numbers(column);
    require_notation(table, column, notation_of(recipe, name));
  }
  std::vector<double> predictions(table.rows, NAN);
  // Interactions can make the stored columns far larger than the table.
  const Index stretch = std::max<Index>(256, static_cast<Index>(32e6 / (layout.row_bytes() + 8)));
  for (Index first = 0; first < table.rows; first += stretch) {
    std::vector<Index> rows =
        complete_rows(table, columns, first, std::min(stretch, table.rows - first));
    for (std::size_t k = 0; k < recipe.variables.size(); ++k) {
      if (recipe.variables[k].category)
        drop_spelt_gaps(table.columns[names.at(recipe.variables[k].expression.text)],
                        recipe.levels[k], rows);
    }
    if (rows.empty()) continue;
    const RowSelection selection(table, names, rows);
    const StoredColumns stored = layout.store(selection, team);
    const std::vector<double> offsets = selection.offsets(recipe);
    const std::vector<double> margins = margins_of(model, {stored.view, {}, {}, offsets}, team);
    for (Index i = 0; i < std::ssize(rows); ++i) {
      predictions[rows[i]] = family_of(model.loss).mean(margins[i]);
      if (!std::isfinite(predictions[rows[i]]))
        throw InputError(table.place(rows[i]) + ": the prediction overflows");
    }
    try {
      if (score.target_fault.empty() && has_target(names))
        add_rows(table, names, rows, margins, score.scorer);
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
  stream_in_parallel(path, options, state_->model.basis.size(), [&](const Table& table) {
    State::Score score{{state_->model.loss, table.threads}};
    auto finish = work(table, state_->predict(table, table.threads, score));
    return [&total = state_->total, score = std::move(score),
            finish = std::move(finish)](std::span<const std::string> notices) {
      total.scorer += score.scorer;
      if (total.target_fault.empty()) total.target_fault = score.target_fault;
      finish(notices);
    };
  });
}

std::vector<Metric> Predictor::metrics() const {
  if (!state_->total.target_fault.empty() || state_->total.scorer.errors(nullptr).weight == 0)
    return {};
  return state_->total.scorer.metrics(nullptr);
}

const std::string& Predictor::target_fault() const { return state_->total.target_fault; }

}  // namespace talweg
