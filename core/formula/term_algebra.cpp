#include "core/formula/term_algebra.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/base/option.hpp"
#include "core/formula/arithmetic.hpp"
#include "core/formula/features.hpp"
#include "core/formula/settings.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Kind = Expression::Kind;

/// Terms in the order in which they first appeared.
class TermList {
 public:
  void add(Monomial term) {
    if (!seen_.insert(term).second) return;
    terms_.push_back(std::move(term));
    require_term_count(size());
  }

  void add(const TermList& other) {
    for (const Monomial& term : other.terms_) add(term);
  }

  void remove(const TermList& other) {
    for (const Monomial& term : other.terms_) seen_.erase(term);
    std::erase_if(terms_, [&](const Monomial& term) { return other.seen_.contains(term); });
  }

  const std::vector<Monomial>& terms() const { return terms_; }
  double size() const { return static_cast<double>(terms_.size()); }

 private:
  std::vector<Monomial> terms_;
  std::set<Monomial> seen_;
};

/// As in R, a:a is a. Different powers of a variable multiply, or with `keep_degree`, do not mix.
std::optional<Monomial> interaction(Monomial left, const Monomial& right, bool keep_degree) {
  for (const Power& power : right) {
    const auto same = std::ranges::find(left, power.variable, &Power::variable);
    if (same == left.end()) {
      left.push_back(power);
    } else if (same->exponent != power.exponent) {
      if (keep_degree) return std::nullopt;
      same->exponent = std::min(same->exponent + power.exponent, kMaxDegree + 1);
    }
  }
  std::ranges::sort(left);
  return left;
}

TermList interactions(const TermList& left, const TermList& right, bool keep_degree) {
  TermList result;
  for (const Monomial& a : left.terms()) {
    for (const Monomial& b : right.terms()) {
      if (auto product = interaction(a, b, keep_degree)) result.add(std::move(*product));
    }
  }
  return result;
}

bool has_dot(const Expression& expression) {
  return expression.kind == Kind::dot || std::ranges::any_of(expression.arguments, has_dot);
}

std::optional<int> small_whole_number(const Expression& expression) {
  const double value = expression.number;
  if (expression.kind != Kind::number || value != std::floor(value) || value < 1 ||
      value > kMaxDegree) {
    return std::nullopt;
  }
  return static_cast<int>(value);
}

bool is_factor(const Expression& call) {
  return call.is_call("factor") || call.is_call("as.factor");
}

Expression without_factor(Expression expression) {
  return is_factor(expression) && expression.arguments.size() == 1 ? expression.arguments[0]
                                                                   : expression;
}

/// Between terms, as in b %in% a, and not before a list of values.
bool is_nesting(const Expression& expression) {
  return expression.kind == Kind::chain && expression.text[0] == '%' &&
         !expression.arguments[1].is_call("c");
}

class Binder {
 public:
  Binder(const Table& table, const TableTerms& terms)
      : table_(table),
        names_(table),
        source_(terms.formula),
        takes_labels_(terms.loss == Loss::logistic),
        reserved_(table.columns.size()) {
    for (const std::string& name : terms.ignore) reserved_[names_.at(name)] = true;
    for (const std::string& name : terms.cluster) reserved_[names_.at(name)] = true;
    for (const std::string& name : terms.by) reserved_[names_.at(name)] = true;
    for (const std::string& name : {terms.weights, terms.counts, terms.fold_column}) {
      if (!name.empty()) reserved_[names_.at(name)] = true;
    }
  }

  Formula from_target(Expression target, int degree) {
    bind_targets(std::move(target));
    std::vector<bool> categories;
    for (const Index column : other_columns()) {
      categories.push_back(formula_.variables[column_variable(column)].category);
    }
    formula_.terms = products_up_to(degree, categories);
    return std::move(formula_);
  }

  Formula from_formula() {
    ParsedFormula parsed = parse_formula(source_);
    bind_targets(std::move(parsed.target));
    for (const Expression& category : parsed.absorbed) bind_absorbed(category);
    formula_.terms = expand(parsed.terms, true).terms();
    if (!formula_.absorbed.empty()) formula_.intercept = true;  // The levels span it anyway.
    std::ranges::stable_sort(formula_.terms, {}, &Monomial::size);
    std::set<std::string> targets{spell(formula_.target, Spelling::source)};
    for (const Expression& target : formula_.targets)
      targets.insert(spell(target, Spelling::source));
    for (const Monomial& term : formula_.terms) {
      if (std::ranges::max(term, {}, &Power::exponent).exponent > kMaxDegree) {
        throw InputError(fmt::format("the formula has a power above the limit of {}", kMaxDegree));
      }
      const Expression& first = formula_.variables[term[0].variable].expression;
      const std::string target = spell(first, Spelling::source);
      if (term.size() == 1 && term[0].exponent == 1 && targets.contains(target)) {
        throw InputError(fmt::format("{} is the target, so it cannot be a term too", target));
      }
    }
    return std::move(formula_);
  }

 private:
  [[noreturn]] static void fail(const Expression& at, std::string message) {
    throw FormulaFault{at.position, std::move(message)};
  }

  void bind_targets(Expression target) {
    if (!target.is_call("cbind")) return bind_target(std::move(target));
    std::set<std::string> seen;
    takes_labels_ = false;  // Each would have labels of its own.
    for (Expression& each : target.arguments) {
      bind_target(std::move(each));
      if (!seen.insert(spell(formula_.target, Spelling::source)).second)
        fail(formula_.target,
             fmt::format("{} is a target twice", spell(formula_.target, Spelling::label)));
      formula_.targets.push_back(formula_.target);
    }
    formula_.target = formula_.targets.front();
  }

  void bind_target(Expression target) {
    if (has_dot(target) || target.kind == Kind::number)
      fail(target, "the target must name a column");
    if (takes_labels_) target = without_factor(std::move(target));
    if (takes_labels_ && target.kind == Kind::name) {
      target.text = column_named(target).name;
    } else {
      bind_arithmetic(target);
    }
    for_each_node(target, [&](const Expression& node) {
      if (node.kind == Kind::name) reserved_[names_.at(node.text)] = true;
      if (node.is_call("scale")) fail(node, "scale() is for terms, not for the target");
    });
    formula_.target = std::move(target);
  }

  void bind_absorbed(const Expression& given) {
    const Expression name = without_factor(given);
    if (name.kind != Kind::name)
      fail(given, "after |, name the columns of categories, as in y ~ x | firm + year");
    const std::string& column = column_named(name).name;
    if (names_in(formula_.target).contains(column))
      fail(given, fmt::format("{} is in the target, so it cannot be absorbed", column));
    reserved_[names_.at(column)] = true;
    const Index variable = add_variable(Expression::column(column), true, true);
    if (!std::ranges::contains(formula_.absorbed, variable)) formula_.absorbed.push_back(variable);
  }

  std::vector<Index> other_columns() {
    formula_.has_others = true;
    std::vector<Index> columns;
    for (Index j = 0; j < std::ssize(table_.columns); ++j) {
      const Column& column = table_.columns[j];
      if (reserved_[j] || column.kind == ColumnKind::unread) continue;
      if (column.unfit.empty()) {
        columns.push_back(j);
      } else {
        formula_.left_out.insert(j);
      }
    }
    return columns;
  }

  const Column& column_named(const Expression& name) const {
    return talweg::column_named(name, table_, names_);
  }
  void bind_arithmetic(Expression& expression) const {
    talweg::bind_arithmetic(expression, table_, names_);
  }

  Index add_variable(Expression expression, bool category, bool declared = false) {
    const auto [entry, added] = indexes_.emplace(
        std::pair(spell(expression, Spelling::source), category), std::ssize(formula_.variables));
    if (added) formula_.variables.push_back(Variable::of(std::move(expression), category));
    formula_.variables[entry->second].declared |= declared;
    return entry->second;
  }

  Index column_variable(Index column) {
    return add_variable(Expression::column(table_.columns[column].name),
                        table_.columns[column].kind == ColumnKind::text);
  }

  Expression bound(Expression expression) const {
    bind_arithmetic(expression);
    while (expression.is_call("I")) expression = Expression(std::move(expression.arguments[0]));
    return expression;
  }

  Index numeric_variable(const Expression& data) { return add_variable(bound(data), false); }

  /// A spline, or cut().
  Index variable_with_settings(Expression call) {
    bind_arithmetic(call.arguments[0]);
    const bool category = call.is_call("cut");
    return add_variable(std::move(call), category);
  }

  Index category_variable(const Expression& given) {
    if (given.is_call("relevel")) return relevelled_variable(given);
    if (given.is_call("cut")) return variable_with_settings(given);
    if (is_factor(given) && given.arguments.size() != 1)
      fail(given, "factor() takes one column; relevel() picks its baseline");
    const Expression inner = without_factor(given);
    if (inner.is_call("cut") || inner.is_call("relevel")) return category_variable(inner);
    if (inner.kind != Kind::name) return add_variable(bound(inner), true);
    return add_variable(Expression::column(column_named(inner).name), true, is_factor(given));
  }

  Index relevelled_variable(const Expression& call) {
    const Expression* level = Settings(call, {"ref"}).find("ref");
    if (level == nullptr || (level->kind != Kind::text && level->kind != Kind::number))
      fail(call, "relevel() takes a column and a level in quotes, as in relevel(a, \"B\")");
    const Index index = category_variable(call.arguments[0]);
    std::optional<Expression>& baseline = formula_.variables[index].baseline;
    if (baseline && spell(*baseline, Spelling::source) != spell(*level, Spelling::source))
      fail(*level, "this category already has another baseline");
    baseline = *level;
    return index;
  }

  void add_powers(const Expression& call, TermList& terms) {
    const Settings settings(call, {"degree", "raw"});
    const std::optional<int> degree = settings.whole("degree", 1, kMaxDegree);
    if (!degree) fail(call, "poly() takes a column and a degree, as in poly(x, 3)");
    if (!settings.flag("raw", true))
      fail(call, "poly() gives the powers themselves, as with raw = TRUE; the fit is the same");
    const Index variable = numeric_variable(call.arguments[0]);
    for (int exponent = 1; exponent <= *degree; ++exponent)
      terms.add({{variable, kNone, exponent}});
  }

  TermList expand_call(const Expression& call) {
    TermList result;
    const Expression& first = call.arguments[0];
    if (has_dot(call)) {
      for (const Index column : other_columns()) {
        if (table_.columns[column].kind != ColumnKind::number &&
            table_.columns[column].fault.empty())
          continue;
        Expression repeated = call;
        for_each_node(repeated, [&](Expression& node) {
          if (node.kind == Kind::dot)
            node = {Kind::name, 0, table_.columns[column].name, {}, node.position};
        });
        result.add(expand_call(repeated));
      }
    } else if (is_factor(call) || call.is_call("relevel") || call.is_call("cut") ||
               call.is_condition()) {
      result.add({{category_variable(call)}});
    } else if (call.is_call("bs") || call.is_call("ns")) {
      result.add({{variable_with_settings(call)}});
    } else if (call.is_call("poly")) {
      add_powers(call, result);
    } else if (const auto exponent = power_inside(call)) {
      result.add({{numeric_variable(first.arguments[0]), kNone, *exponent}});
    } else {
      result.add({{numeric_variable(call)}});
    }
    return result;
  }

  /// The k of I(x^k), which is then the same term as poly() makes.
  static std::optional<int> power_inside(const Expression& call) {
    const Expression& inside = call.arguments[0];
    if (!call.is_call("I") || call.arguments.size() != 1 || inside.kind != Kind::chain ||
        inside.text != "^") {
      return std::nullopt;
    }
    return small_whole_number(inside.arguments[1]);
  }

  /// Adds or removes one part of a sum, which may be the intercept's 1 or 0.
  void apply(TermList& sum, const Expression& part, bool add, bool top) {
    if (part.kind == Kind::negation) {
      apply(sum, part.arguments[0], !add, top);
    } else if (top && part.kind == Kind::number && (part.number == 0 || part.number == 1)) {
      formula_.intercept = add == (part.number == 1);
    } else if (add) {
      sum.add(expand(part, top));
    } else {
      sum.remove(expand(part, false));
    }
  }

  TermList expand_power(const Expression& power) {
    const std::optional<int> order = small_whole_number(power.arguments[1]);
    if (!order) fail(power, "^ takes a whole number here; write I(a^b) for arithmetic");
    const TermList base = expand(power.arguments[0], false);
    if (base.size() == 1 && *order > 1) {
      fail(power,
           "in a formula ^ makes interactions, and one term has none; write I(x^2) for a power");
    }
    double count = 0;
    double choices = 1;
    for (int k = 0; k < *order; ++k) count += choices = choices * (base.size() - k) / (k + 1);
    require_term_count(count);
    TermList result = base;
    for (int k = 1; k < *order && k < base.size(); ++k)
      result.add(interactions(result, base, true));
    return result;
  }

  /// In a/b and b %in% a, each of b's terms is multiplied by all of a's variables at once.
  TermList whole_product(const TermList& outer) const {
    Monomial all;
    for (const Monomial& term : outer.terms()) all = interaction(all, term, false).value_or(all);
    TermList product;
    product.add(all);
    return product;
  }

  void warn_of_ratio(const Expression& chain, const TermList& outer) {
    const auto numeric = [&](const Power& power) {
      return !formula_.variables[power.variable].category;
    };
    if (outer.size() != 1 || !std::ranges::all_of(outer.terms()[0], numeric)) return;
    formula_.notices.push_back(
        fmt::format("in a formula, a/b means a + a:b; for the ratio, write I({})",
                    spell(chain, Spelling::source)));
  }

  TermList expand_product(const Expression& chain) {
    TermList result = expand(chain.arguments[0], false);
    for (std::size_t k = 1; k < chain.arguments.size(); ++k) {
      const char sign = chain.text[k - 1];
      const TermList next = expand(chain.arguments[k], false);
      require_term_count(result.size() * next.size());
      if (sign == '/') warn_of_ratio(chain, result);
      TermList products = interactions(sign == '/' ? whole_product(result) : result,
                                       sign == '%' ? whole_product(next) : next, false);
      if (sign == ':' || sign == '%') result = {};
      if (sign == '*') result.add(next);
      result.add(products);
    }
    return result;
  }

  TermList expand(const Expression& expression, bool top) {
    TermList result;
    if (expression.is_call("offset")) {
      if (!top || expression.arguments.size() != 1 || has_dot(expression))
        fail(expression, "offset() takes one argument, and stands alone in the sum");
      bind_arithmetic(formula_.offsets.emplace_back(expression.arguments[0]));
    } else if (expression.kind == Kind::call) {
      return expand_call(expression);
    } else if (expression.is_condition() && !is_nesting(expression)) {
      result.add({{category_variable(expression)}});
    } else if (expression.kind == Kind::text) {
      fail(expression, "a text is not a term; put a column's name in `backticks`");
    } else if (expression.kind == Kind::name) {
      result.add({{column_variable(&column_named(expression) - table_.columns.data())}});
    } else if (expression.kind == Kind::dot) {
      for (const Index column : other_columns()) result.add({{column_variable(column)}});
    } else if (expression.kind == Kind::number &&
               (!top || (expression.number != 0 && expression.number != 1))) {
      fail(expression, "a number is not a term; write arithmetic inside I()");
    } else if (expression.kind != Kind::chain) {
      apply(result, expression, true, top);
    } else if (expression.text == "^") {
      return expand_power(expression);
    } else if (expression.text[0] != '+' && expression.text[0] != '-') {
      return expand_product(expression);
    } else {
      for (std::size_t k = 0; k < expression.arguments.size(); ++k) {
        apply(result, expression.arguments[k], k == 0 || expression.text[k - 1] == '+', top);
      }
    }
    return result;
  }

  const Table& table_;
  ColumnNames names_;
  std::string_view source_;
  bool takes_labels_;
  std::vector<bool> reserved_;  ///< Columns that "all others" leaves out.
  Formula formula_;
  std::map<std::pair<std::string, bool>, Index> indexes_;
};

/// Forgets variables that were named only to be taken out again.
Formula without_unused_variables(Formula formula) {
  std::vector<Index> moved(formula.variables.size(), kNone);
  for (const Monomial& term : formula.terms) {
    for (const Power& power : term) moved[power.variable] = 0;
  }
  for (const Index variable : formula.absorbed) moved[variable] = 0;
  std::vector<Variable> used;
  for (std::size_t k = 0; k < moved.size(); ++k) {
    if (moved[k] == kNone) continue;
    moved[k] = std::ssize(used);
    used.push_back(std::move(formula.variables[k]));
  }
  formula.variables = std::move(used);
  for (Index& variable : formula.absorbed) variable = moved[variable];
  for (Monomial& term : formula.terms) {
    for (Power& power : term) power.variable = moved[power.variable];
  }
  return formula;
}

Expression named_targets(const TableTerms& terms) {
  if (terms.more_targets.empty()) return Expression::column(terms.target);
  Expression all{
      .kind = Kind::call, .text = "cbind", .arguments = {Expression::column(terms.target)}};
  for (const std::string& name : terms.more_targets)
    all.arguments.push_back(Expression::column(name));
  return all;
}

void require_one_description(const TableTerms& terms) {
  if (!terms.formula.empty() && !terms.more_targets.empty())
    throw InputError("in a formula, write several targets as cbind(a, b)");
  if (terms.target.empty() == terms.formula.empty())
    throw InputError(fmt::format("give either {} or {}", Option::target, Option::formula));
  if (!terms.formula.empty() && terms.degree != 1) {
    throw InputError(fmt::format("{} goes with {}; in a formula, write poly(x, N)", Option::degree,
                                 Option::target));
  }
}

}  // namespace

Formula bind_formula(const Table& table, const TableTerms& terms) {
  require_one_description(terms);
  if (table.features.compressed()) require_all_features(terms);
  Binder binder(table, terms);
  try {
    return without_unused_variables(terms.formula.empty()
                                        ? binder.from_target(named_targets(terms), terms.degree)
                                        : binder.from_formula());
  } catch (const FormulaFault& fault) {
    if (terms.formula.empty()) throw InputError(fault.message);
    fail_at(terms.formula, fault.position, fault.message);
  }
}

std::vector<ColumnUse> columns_used(const TableTerms& terms,
                                    const std::vector<std::string>& names) {
  require_one_description(terms);
  const ParsedFormula formula = terms.formula.empty()
                                    ? ParsedFormula{named_targets(terms), {Kind::dot}}
                                    : parse_formula(terms.formula);
  const ColumnNames columns(names);
  std::vector<ColumnUse> uses(names.size(),
                              has_dot(formula.terms) ? ColumnUse::other : ColumnUse::skip);
  for (const std::string& name : terms.ignore) uses[columns.at(name)] = ColumnUse::skip;
  const auto use = [&](const Expression& node, ColumnUse how) {
    if (node.kind != Kind::name || (named_constant(node.text) && !columns.has_exactly(node.text)))
      return;
    ColumnUse& current = uses[columns.at(node.text)];
    current = std::max(current, how);
  };
  for_each_data_node(formula.terms, [&](const Expression& node) {
    use(node, ColumnUse::infer);
    if (!is_factor(node)) return;
    use(node.arguments[0], ColumnUse::category);
    if (has_dot(node)) std::ranges::replace(uses, ColumnUse::other, ColumnUse::category);
  });
  for (const Expression& category : formula.absorbed)
    for_each_node(category, [&](const Expression& node) { use(node, ColumnUse::category); });
  const bool labels =
      terms.loss == Loss::logistic && without_factor(formula.target).kind == Kind::name;
  const std::set<std::string> texts = text_names_in(formula.target);
  for_each_data_node(formula.target, [&](const Expression& node) {
    use(node, labels || texts.contains(node.text) ? ColumnUse::label : ColumnUse::number);
  });
  if (!terms.fold_column.empty()) use(Expression::column(terms.fold_column), ColumnUse::label);
  if (!terms.weights.empty()) use(Expression::column(terms.weights), ColumnUse::number);
  if (!terms.counts.empty()) use(Expression::column(terms.counts), ColumnUse::number);
  for (const std::string& name : terms.cluster) use(Expression::column(name), ColumnUse::category);
  for (const std::string& name : terms.by) use(Expression::column(name), ColumnUse::category);
  return uses;
}

}  // namespace talweg
