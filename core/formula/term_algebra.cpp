#include "core/formula/term_algebra.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/base/option.hpp"
#include "core/formula/functions.hpp"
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
    formula_.terms = expand(parsed.terms, true).terms();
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
  [[noreturn]] void fail(const Expression& at, std::string_view message) const {
    if (source_.empty()) throw InputError(std::string(message));
    fail_at(source_, at.position, message);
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

  std::vector<Index> other_columns() {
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
    const Column& column = table_.columns[names_.at(name.text)];
    if (column.kind == ColumnKind::unread)
      fail(name, fmt::format("column {} was not read", column.name));
    return column;
  }

  /// Checks that the expression computes a number, and gives its names the table's spelling.
  void bind_arithmetic(Expression& expression) const {
    for_each_node(expression, [&](Expression& node) {
      if (node.kind == Kind::name) {
        const Column& column = column_named(node);
        const bool two_words = column.levels.size() == 2 &&
                               std::ranges::none_of(column.levels, [](const std::string& level) {
                                 return level.find_first_of("0123456789") != std::string::npos;
                               });
        if (!column.fault.empty() && !two_words) throw InputError(column.fault);
        if (column.kind == ColumnKind::text) {
          fail(node,
               fmt::format("column {} holds text, such as '{:.40}', where numbers are needed{}",
                           column.name, column.levels.front(),
                           column.levels.size() == 2
                               ? "; a target of two labels takes " + spelt(Option::loss, "logistic")
                               : ""));
        }
        node.text = column.name;
      } else if (node.kind == Kind::chain && node.text[0] == ':') {
        fail(node, "use * for a product inside a function");
      } else if (node.is_call("poly") || node.is_call("factor") || node.is_call("offset")) {
        fail(node, fmt::format("{}() cannot stand inside a function or the target", node.text));
      } else if (node.kind == Kind::call) {
        if (node.text != "scale" && find_function(node.text) == nullptr) {
          fail(node, fmt::format("there is no function {}; there are poly, factor, scale, offset, "
                                 "{} (put a name with brackets in `backticks`)",
                                 node.text, function_names()));
        }
        if (node.arguments.size() != 1)
          fail(node, fmt::format("{}() takes one argument", node.text));
      }
    });
  }

  Index add_variable(Expression expression, bool category, bool declared = false) {
    const auto [entry, added] = indexes_.emplace(
        std::pair(spell(expression, Spelling::source), category), std::ssize(formula_.variables));
    if (added) formula_.variables.push_back({std::move(expression), category});
    formula_.variables[entry->second].declared |= declared;
    return entry->second;
  }

  Index column_variable(Index column) {
    return add_variable(Expression::column(table_.columns[column].name),
                        table_.columns[column].kind == ColumnKind::text);
  }

  Index numeric_variable(Expression expression) {
    bind_arithmetic(expression);
    while (expression.is_call("I")) expression = Expression(std::move(expression.arguments[0]));
    return add_variable(std::move(expression), false);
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
    } else if (call.is_call("factor")) {
      if (call.arguments.size() != 1 || first.kind != Kind::name)
        fail(call, "factor() takes one column");
      result.add({{add_variable(Expression::column(column_named(first).name), true, true)}});
    } else if (call.is_call("poly")) {
      const auto degree =
          call.arguments.size() == 2 ? small_whole_number(call.arguments[1]) : std::nullopt;
      if (!degree)
        fail(call, fmt::format("poly() takes a column and a degree from 1 to {}", kMaxDegree));
      const Index variable = numeric_variable(first);
      for (int exponent = 1; exponent <= *degree; ++exponent)
        result.add({{variable, kNone, exponent}});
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

  TermList expand_product(const Expression& chain) {
    if (chain.text.find('/') != std::string::npos) fail(chain, "write I(a/b) for a ratio");
    TermList result = expand(chain.arguments[0], false);
    for (std::size_t k = 1; k < chain.arguments.size(); ++k) {
      const TermList next = expand(chain.arguments[k], false);
      require_term_count(result.size() * next.size());
      TermList products = interactions(result, next, false);
      if (chain.text[0] == ':') {
        result = std::move(products);
      } else {
        result.add(next);
        result.add(products);
      }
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
  std::vector<Variable> used;
  for (std::size_t k = 0; k < moved.size(); ++k) {
    if (moved[k] == kNone) continue;
    moved[k] = std::ssize(used);
    used.push_back(std::move(formula.variables[k]));
  }
  formula.variables = std::move(used);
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
  Binder binder(table, terms);
  return without_unused_variables(terms.formula.empty()
                                      ? binder.from_target(named_targets(terms), terms.degree)
                                      : binder.from_formula());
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
    if (node.kind != Kind::name) return;
    ColumnUse& current = uses[columns.at(node.text)];
    current = std::max(current, how);
  };
  for_each_node(formula.terms, [&](const Expression& node) {
    use(node, ColumnUse::infer);
    if (!node.is_call("factor")) return;
    use(node.arguments[0], ColumnUse::category);
    if (has_dot(node)) std::ranges::replace(uses, ColumnUse::other, ColumnUse::category);
  });
  const bool labels = terms.loss == Loss::logistic && formula.target.kind == Kind::name;
  for_each_node(formula.target, [&](const Expression& node) {
    use(node, labels ? ColumnUse::label : ColumnUse::number);
  });
  if (!terms.fold_column.empty()) use(Expression::column(terms.fold_column), ColumnUse::label);
  if (!terms.weights.empty()) use(Expression::column(terms.weights), ColumnUse::number);
  if (!terms.counts.empty()) use(Expression::column(terms.counts), ColumnUse::number);
  for (const std::string& name : terms.cluster) use(Expression::column(name), ColumnUse::category);
  for (const std::string& name : terms.by) use(Expression::column(name), ColumnUse::category);
  return uses;
}

}  // namespace talweg
