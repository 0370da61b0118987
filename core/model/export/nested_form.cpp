// A model in Horner's nested form. Numeric factors keep the centres of the stable basis, and so its
// digits. Levels, and the pieces of splines, pick their coefficients from tables.

#include <fmt/format.h>

#include "core/model/export/variables.hpp"
#include "core/model/recipe_of.hpp"
#include "core/model/target_transform.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg::exporting {
namespace {

/// (A product of numeric variables − shift) × scale.
struct NumericFactor {
  Monomial powers;
  double shift = 0;
  double scale = 1;

  auto operator<=>(const NumericFactor&) const = default;
};

/// A coefficient times some factors, where some variables have these levels or pieces.
struct Product {
  long double coefficient = 1;
  std::vector<NumericFactor> centred;
  std::vector<NumericFactor> others;
  std::map<Index, Index> digits;
};

/// Some tables, plus each factor times a nest of its own.
struct Nest {
  /// By the variables whose cell picks the entry. With none, it is a constant.
  std::map<std::vector<Index>, std::map<Index, long double>> tables;
  std::map<NumericFactor, Nest> children;
};

class NestedForm {
 public:
  NestedForm(const Model& model, const Recipe& recipe, Variables& variables)
      : recipe_(recipe), variables_(variables) {
    const Basis& basis = model.basis;
    add({basis.target_shift});
    for (Index j = 0; j < basis.size(); ++j) {
      if (model.weights[j] == 0) continue;
      std::vector<Product> products{{model.weights[j] / basis.target_scale}};
      for (Index k = j; k != kNone && basis.terms[k].column != kNone; k = basis.terms[k].parent)
        products = times(std::move(products), basis.terms[k]);
      for (const Product& product : products) add(product);
    }
  }

  Node margin() { return sum_of(root_, 1); }

 private:
  std::vector<Product> times(std::vector<Product> products, const Term& term) const {
    const Monomial& column = recipe_.columns[term.column];
    if (std::ranges::all_of(column, [](const Power& power) { return power.level == kNone; })) {
      for (Product& product : products)
        product.centred.insert(product.centred.begin(), {column, term.shift, term.scale});
      return products;
    }
    std::vector<Product> expanded = products;
    for (const Power& power : column) {
      for (int k = 0; k < power.exponent; ++k) expanded = times(expanded, power);
    }
    for (Product& product : expanded) product.coefficient *= term.scale;
    for (Product& product : products) {
      product.coefficient *= -term.shift * term.scale;
      if (term.shift != 0) expanded.push_back(std::move(product));
    }
    return expanded;
  }

  std::vector<Product> times(const std::vector<Product>& products, const Power& power) const {
    const std::optional<Spline>& spline = recipe_.variables[power.variable].spline;
    const NumericFactor own{{{power.variable}}};
    std::vector<Product> expanded;
    for (Product product : products) {
      const auto takes = [&](Product& part, Index digit) {
        return part.digits.emplace(power.variable, digit).first->second == digit;
      };
      if (!spline) {
        if (power.level == kNone) product.others.push_back(own);
        if (power.level == kNone || takes(product, power.level)) expanded.push_back(product);
        continue;
      }
      for (Index piece = 0; piece < std::ssize(spline->pieces()); ++piece) {
        Product part = product;
        if (!takes(part, piece)) continue;
        for (const double coefficient : spline->pieces()[piece].coefficients[power.level]) {
          expanded.push_back(part);
          expanded.back().coefficient *= coefficient;
          part.others.push_back(own);
        }
      }
    }
    return expanded;
  }

  void add(Product product) {
    if (product.coefficient == 0) return;
    std::ranges::sort(product.others);
    Nest* nest = &root_;
    for (const NumericFactor& factor : product.centred) nest = &nest->children[factor];
    for (const NumericFactor& factor : product.others) nest = &nest->children[factor];
    constexpr Index kMaxEntries = 10'000'000;
    std::vector<Index> key;
    Index cell = 0;
    Index unit = 1;
    for (const auto& [variable, digit] : product.digits) {
      key.push_back(variable);
      cell += unit * digit;
      unit *= variables_.radix(variable);
      if (unit > kMaxEntries) throw InputError("the model has too many levels to be exported");
    }
    nest->tables[key][cell] += product.coefficient;
  }

  Node factor_of(const NumericFactor& factor) {
    Node product = Node::of(1);
    for (const Power& power : factor.powers) {
      Node value = variables_.value(power.variable);
      if (power.exponent > 1) value = Node::call("^", {std::move(value), Node::of(power.exponent)});
      product = combined(std::move(product), '*', std::move(value));
    }
    return combined(std::move(product), '-', Node::of(factor.shift));
  }

  /// Scales are powers of two, so they go into the coefficients for as long as float32 has room.
  Node sum_of(const Nest& nest, double scale) {
    Node sum;
    for (const auto& [key, entries] : nest.tables) {
      Index size = 1;
      for (const Index variable : key) size *= variables_.radix(variable);
      std::vector<double> table(size);
      for (const auto& [cell, entry] : entries) table[cell] = static_cast<double>(entry * scale);
      sum = combined(
          std::move(sum), '+',
          key.empty() ? Node::of(table[0]) : variables_.lookup(table, variables_.cell(key)));
    }
    for (const auto& [factor, child] : nest.children) {
      const double carried = scale * factor.scale;
      const bool folds = std::abs(std::ilogb(carried)) <= 48;
      Node inner = sum_of(child, folds ? carried : 1);
      if (inner.kind == Node::Kind::chain) inner = variables_.define(std::move(inner));
      Node outer = combined(factor_of(factor), '*', Node::of(folds ? 1 : carried));
      sum = combined(std::move(sum), '+', combined(std::move(inner), '*', std::move(outer)));
    }
    return sum;
  }

  const Recipe& recipe_;
  Variables& variables_;
  Nest root_;
};

/// 0 where the model knows the levels, whatever their coefficients, and otherwise no result.
Node level_checks(const Recipe& recipe, Variables& variables, Program& program) {
  Node checks;
  const auto require = [&](Node found) {
    checks = combined(std::move(checks), '+', combined({}, '*', std::move(found)));
  };
  std::set<std::string> looked_up;
  for (const Node& step : program.steps) {
    if (step.kind == Node::Kind::level) looked_up.insert(step.text);
  }
  for (Index k = 0; k < std::ssize(recipe.variables); ++k) {
    if (recipe.variables[k].category && !looked_up.contains(recipe.variables[k].label()))
      require(variables.cell({&k, 1}));
  }
  for (const auto& [categories, seen] : recipe.cells) {
    Node cell = variables.cell(categories);
    program.levels.push_back(numeric_levels({seen.begin(), seen.end()}));
    require(variables.define({Node::Kind::level,
                              0,
                              std::ssize(program.levels) - 1,
                              "the combination of levels",
                              {std::move(cell)}}));
  }
  return checks;
}

Node inverse_link(const Family& family, Node margin) {
  const auto is_link = [&](double mean) { return std::abs(family.mean(0.5) - mean) < 1e-12; };
  if (is_link(0.5)) return margin;
  if (is_link(std::exp(0.5))) return Node::call("exp", {std::move(margin)});
  if (!is_link(1 / (1 + std::exp(-0.5))))
    throw InputError(fmt::format("a {} model cannot be exported", family.name));
  // With e^−η, Python and spreadsheets would fail where it overflows.
  const Node odds = Node::call(
      "exp",
      {Node::call("at most", {combined(Node::of(-1), '*', std::move(margin)), Node::of(700)})});
  return combined(Node::of(1), '/', combined(Node::of(1), '+', odds));
}

/// As TargetTransform::mean.
Node smeared(const TargetTransform& transform, Node margin) {
  const auto [first, second] = transform.smearing;
  if (transform.root()) {
    const Node root =
        Node::call("at least", {combined(std::move(margin), '+', Node::of(first)), {}});
    const Node square = Node::call("^", {root, Node::of(2)});
    return combined(square, '+', Node::of(second - first * first));
  }
  Node power = Node::call("exp", {combined(Node::of(transform.log_base), '*', std::move(margin))});
  return combined(combined(Node::of(first), '*', std::move(power)), '-',
                  Node::of(transform.one_plus ? 1 : 0));
}

std::string meaning_of(const Model& model, const std::optional<TargetTransform>& transform) {
  const std::string target =
      !model.recipe
          ? "the target"
          : spell(transform ? *transform->argument : model.recipe->target, Spelling::label);
  if (model.labels.names.empty()) return "the prediction of " + target;
  return fmt::format("the probability that {} is {}", target, model.labels.names[1]);
}

}  // namespace

Program program_of(const Model& model, bool original_units) {
  if (model.set) throw InputError("a model with groups or several targets cannot be exported");
  if (model.recipe && (!model.recipe->absorbed.empty() || model.recipe->features > 0))
    throw InputError("a model with a | in its formula, or of a libsvm file, cannot be exported");
  const auto transform = original_units ? TargetTransform::to_undo(model) : std::nullopt;
  const Recipe recipe = recipe_of(model);
  Program program{.meaning = meaning_of(model, transform)};
  Variables variables(model, recipe, program);
  // An input that no coefficient uses must still have its type.
  for (const Variable& variable : recipe.variables) variables.arithmetic(variable.data());

  Node margin = NestedForm(model, recipe, variables).margin();
  for (const Expression& offset : recipe.offsets)
    margin = combined(std::move(margin), '+', variables.arithmetic(offset));
  margin =
      variables.define(combined(std::move(margin), '+', level_checks(recipe, variables, program)));
  Node result =
      transform ? smeared(*transform, margin) : inverse_link(family_of(model.loss), margin);
  if (result.kind != Node::Kind::step || result.index + 1 != std::ssize(program.steps))
    program.steps.push_back(std::move(result));
  return program;
}

}  // namespace talweg::exporting
