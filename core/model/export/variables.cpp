#include "core/model/export/variables.hpp"

#include <fmt/format.h>

#include "core/formula/settings.hpp"
#include "talweg/error.hpp"

namespace talweg::exporting {
namespace {

/// For a model that records none: how far its basis says that a raw column reached.
std::optional<TrainingRange> range_from_basis(const Model& model, const std::string& column) {
  const auto is_column = [&](const Term& term) {
    return term.parent == kNone && term.column != kNone &&
           model.column_names[term.column] == column;
  };
  const auto term = std::ranges::find_if(model.basis.terms, is_column);
  if (term == model.basis.terms.end() || (term->shift == 0 && term->scale == 1))
    return std::nullopt;
  return TrainingRange{"", term->shift - 1 / term->scale, term->shift + 1 / term->scale};
}

/// How many of the edges x has passed.
Node count_passed(const Node& x, std::span<const std::pair<double, bool>> edges) {
  Node count;
  for (const auto& [edge, inclusive] : edges) {
    count = combined(std::move(count), '+',
                     std::isinf(edge) ? Node::of(edge < 0 ? 1 : 0)
                                      : Node::compare(x, inclusive ? ">=" : ">", Node::of(edge)));
  }
  return count;
}

}  // namespace

Variables::Variables(const Model& model, const Recipe& recipe, Program& program)
    : recipe_(recipe), program_(program) {
  find_inputs(model);
}

void Variables::find_inputs(const Model& model) {
  std::vector<std::string> used;
  std::set<std::string> seen;
  const auto note = [&](const Expression& node) {
    if (node.kind == Expression::Kind::name && seen.insert(node.text).second)
      used.push_back(node.text);
  };
  for (const Variable& variable : recipe_.variables) for_each_data_node(variable.data(), note);
  const std::size_t of_variables = used.size();
  for (const Expression& offset : recipe_.offsets) for_each_data_node(offset, note);

  const auto add = [&](const std::string& column) {
    if (places_.emplace(column, std::ssize(program_.inputs)).second)
      program_.inputs.push_back({column});
  };
  if (!recipe_.terms.formula.empty()) {  // An offset may stand anywhere in it.
    const ColumnNames names(used);
    const ParsedFormula parsed = parse_formula(recipe_.terms.formula);
    for_each_data_node(parsed.terms, [&](const Expression& node) {
      if (node.kind == Expression::Kind::dot)
        std::ranges::for_each(std::span(used).first(of_variables), add);
      if (node.kind != Expression::Kind::name) return;
      if (const std::optional<Index> place = names.find(node.text)) add(used[*place]);
    });
  }
  std::ranges::for_each(used, add);

  for (const TrainingRange& range : model.ranges) {
    if (places_.contains(range.column)) program_.inputs[places_.at(range.column)].range = range;
  }
  for (std::size_t k = 0; k < recipe_.variables.size(); ++k) {
    if (!recipe_.variables[k].is_column_category()) continue;
    Input& category = program_.inputs[places_.at(recipe_.variables[k].expression.text)];
    category.levels = recipe_.levels[k];
    category.is_category = true;
    category.is_text = category.levels.numbers.empty();
  }
  for (Input& each : program_.inputs) describe_input(each, model);
}

void Variables::describe_input(Input& input, const Model& model) const {
  if (recipe_.notations && recipe_.notations->contains(input.column))
    input.notation = recipe_.notations->at(input.column);
  if (!input.range && !input.is_category) input.range = range_from_basis(model, input.column);
}

Node Variables::input(const std::string& column) const {
  return {Node::Kind::input, 0, places_.at(column)};
}

Node Variables::define(Node node) {
  if (node.kind <= Node::Kind::step) return node;
  program_.steps.push_back(std::move(node));
  return {Node::Kind::step, 0, std::ssize(program_.steps) - 1};
}

Node Variables::lookup(std::vector<double> table, Node place) {
  program_.tables.push_back(std::move(table));
  return {Node::Kind::lookup, 0, std::ssize(program_.tables) - 1, "", {std::move(place)}};
}

Node Variables::guarded(Node node) {
  const auto mark = [&](this const auto& self, const Node& part) -> void {
    if (part.kind == Node::Kind::input) program_.inputs[part.index].needs_guard = true;
    if (part.kind == Node::Kind::step) self(program_.steps[part.index]);
    std::ranges::for_each(part.arguments, self);
  };
  mark(node);
  return node;
}

Node Variables::call(const Expression& expression) {
  const std::vector<Expression>& parts = expression.arguments;
  if (expression.is_call("as.Date")) return Node::of(days_of(expression));
  if (expression.is_call("I")) return arithmetic(parts[0]);
  if (expression.is_call("scale")) {
    const Standardisation& scale = recipe_.scales.at(spell(parts[0], Spelling::source));
    return combined(combined(arithmetic(parts[0]), '-', Node::of(scale.mean)), '/',
                    Node::of(scale.deviation));
  }
  if (expression.is_call("ifelse")) {
    return guarded({Node::Kind::choice,
                    0,
                    0,
                    "",
                    {arithmetic(parts[0]), arithmetic(parts[1]), arithmetic(parts[2])}});
  }
  const std::string_view name = builtin(expression.text).name;
  Node result = arithmetic(parts[0]);
  if (name != "pmin" && name != "pmax") return Node::call(name, {std::move(result)});
  for (const Expression& other : std::span(parts).subspan(1))
    result = guarded(Node::call(name, {std::move(result), arithmetic(other)}));
  return result;
}

Node Variables::chain(const Expression& expression) {
  const std::vector<Expression>& parts = expression.arguments;
  const auto truth = [](Node node) { return Node::compare(std::move(node), "!=", {}); };
  if (const bool texts = compares_text(expression); texts || expression.text == "%") {
    Node matches;
    for (const Expression& item : items_of(parts[1])) {
      if (!texts) {
        matches =
            combined(matches, '+', Node::compare(arithmetic(parts[0]), "==", arithmetic(item)));
        continue;
      }
      const Index place = places_.at(parts[0].text);
      Input& column = program_.inputs[place];
      column.is_text = true;
      if (!column.is_category) column.levels.names.push_back(item.text);
      matches = combined(matches, '+', {Node::Kind::is_text, 0, place, item.text});
    }
    if (expression.text == "=") return matches;
    return guarded(Node::compare(matches, expression.text == "N" ? "==" : "!=", {}));
  }
  Node result = arithmetic(parts[0]);
  for (std::size_t k = 0; k < expression.text.size(); ++k) {
    const char sign = expression.text[k];
    Node next = arithmetic(parts[k + 1]);
    const auto* found = std::ranges::find(kOperators, sign, &Operator::sign);
    if (std::string_view("+-*/").contains(sign)) {
      result = combined(std::move(result), sign, std::move(next));
    } else if (sign == '^') {
      result = Node::call("^", {std::move(result), std::move(next)});
    } else if (sign == '&' || sign == '|') {
      result = guarded(truth(combined(truth(result), sign == '&' ? '*' : '+', truth(next))));
    } else if (std::string_view("<L>G=N").contains(sign)) {
      result = guarded(Node::compare(result, std::string(found->spelling), next));
    } else {
      throw InputError(fmt::format("{} cannot be exported", spell(expression, Spelling::label)));
    }
  }
  return result;
}

Node Variables::arithmetic(const Expression& expression) {
  using Kind = Expression::Kind;
  switch (expression.kind) {
    case Kind::number:
      return Node::of(expression.number);
    case Kind::name:
      return input(expression.text);
    case Kind::call:
      return call(expression);
    case Kind::chain:
      return chain(expression);
    case Kind::negation: {
      Node inner = arithmetic(expression.arguments[0]);
      return inner.kind == Node::Kind::number ? Node::of(-inner.number)
                                              : combined(Node::of(-1), '*', std::move(inner));
    }
    case Kind::complement:
      return guarded(Node::compare(arithmetic(expression.arguments[0]), "==", {}));
    case Kind::dot:
    case Kind::text:
    case Kind::keyword:
      break;
  }
  throw InputError(fmt::format("{} cannot be exported", spell(expression, Spelling::label)));
}

Node Variables::data(Index variable) {
  if (!data_.contains(variable))
    data_[variable] = define(arithmetic(recipe_.variables[variable].data()));
  return data_[variable];
}

Node Variables::value(Index variable) {
  const std::optional<Spline>& spline = recipe_.variables[variable].spline;
  if (!spline) return data(variable);
  if (values_.contains(variable)) return values_[variable];
  std::vector<double> origins;
  std::vector<double> widths;
  for (const Spline::Piece& piece : spline->pieces()) {
    origins.push_back(piece.origin);
    widths.push_back(piece.width);
  }
  const Node piece = digit(variable);
  Node offset = combined(data(variable), '-', lookup(origins, piece));
  return values_[variable] = define(combined(std::move(offset), '/', lookup(widths, piece)));
}

Index Variables::radix(Index variable) const {
  const std::optional<Spline>& spline = recipe_.variables[variable].spline;
  return spline ? std::ssize(spline->pieces()) : std::ssize(recipe_.levels[variable].names);
}

Node Variables::digit(Index variable) {
  if (digits_.contains(variable)) return digits_[variable];
  const Variable& source = recipe_.variables[variable];
  std::vector<std::pair<double, bool>> edges;
  Node found = data(variable);
  if (source.spline) {
    for (const Spline::Piece& piece : std::span(source.spline->pieces()).subspan(1))
      edges.emplace_back(piece.start, true);
    return digits_[variable] = define(guarded(count_passed(found, edges)));
  }
  if (const std::optional<Bins>& bins = source.bins) {
    for (Index k = 0; k <= bins->size(); ++k) {
      edges.emplace_back(bins->breaks()[k],
                         k < bins->size() ? bins->holds_low_end(k) : !bins->holds_high_end(k - 1));
    }
    found = guarded(combined(count_passed(found, edges), '-', Node::of(1)));
  }
  program_.levels.push_back(recipe_.levels[variable]);
  return digits_[variable] = define({Node::Kind::level,
                                     0,
                                     std::ssize(program_.levels) - 1,
                                     source.label(),
                                     {std::move(found)}});
}

Node Variables::cell(std::span<const Index> variables) {
  Node place;
  double unit = 1;
  for (const Index variable : variables) {
    place = combined(std::move(place), '+', combined(Node::of(unit), '*', digit(variable)));
    unit *= static_cast<double>(radix(variable));
  }
  return place;
}

}  // namespace talweg::exporting
