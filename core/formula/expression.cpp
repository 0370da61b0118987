#include "core/formula/expression.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/table/names.hpp"
#include "talweg/error.hpp"

namespace talweg {
namespace {

using Kind = Expression::Kind;

constexpr int kMaxNesting = 100;
constexpr std::size_t kComplementLevel = 2;
constexpr std::size_t kComparisonLevel = 3;
constexpr std::size_t kSumLevel = 4;
constexpr std::size_t kNegationLevel = kOperators.back().level + 1;

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) {}

  Expression chain(std::size_t level = 0) {
    if (level == kNegationLevel) return signed_power();
    if (level == kComplementLevel) return complement();
    Expression first = chain(level + 1);
    if (operator_at(level) == nullptr) return first;
    Expression result{Kind::chain, 0, "", {}, next_};
    result.arguments.push_back(std::move(first));
    while (const Operator* found = operator_at(level)) {
      if (level == kComparisonLevel && !result.text.empty())
        fail("join two comparisons with &, as in 1 < x & x < 5");
      result.text += found->sign;
      next_ += found->spelling.size();
      result.arguments.push_back(chain(level + 1));
    }
    return result;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!source_.substr(next_).starts_with(token)) return false;
    next_ += token.size();
    return true;
  }

  void expect(char wanted, std::string_view message) {
    if (!take({&wanted, 1})) fail(message);
  }

  void expect_end() {
    skip_spaces();
    if (next_ == source_.size()) return;
    if (operator_at(kComparisonLevel) != nullptr)
      fail("put a comparison inside I(), as in I(x > 5)");
    fail(source_[next_] == ')' ? "this ) closes nothing"
                               : "expected an operator here, such as * (put a name with spaces or "
                                 "signs in `backticks`)");
  }

 private:
  [[noreturn]] void fail(std::string_view message) const { fail_at(source_, next_, message); }

  void skip_spaces() {
    next_ = std::min(source_.size(), source_.find_first_not_of(" \t\r\n", next_));
  }

  const Operator* operator_at(std::size_t level) {
    skip_spaces();
    const auto* found = std::ranges::find_if(kOperators, [&](const Operator& known) {
      return known.level == level && source_.substr(next_).starts_with(known.spelling);
    });
    return found == kOperators.end() ? nullptr : found;
  }

  void go_deeper() {
    if (++depth_ > kMaxNesting) fail(fmt::format("nested more than {} deep", kMaxNesting));
  }

  Expression complement() {
    if (!take("!")) return chain(kComparisonLevel);
    go_deeper();
    Expression result{Kind::complement, 0, "", {}, next_ - 1};
    result.arguments.push_back(complement());
    --depth_;
    return result;
  }

  Expression signed_power() {
    go_deeper();
    skip_spaces();
    Expression result{Kind::negation, 0, "", {}, next_};
    if (take("-")) {
      result.arguments.push_back(signed_power());
    } else if (take("+")) {
      result = signed_power();
    } else {
      result = operand();
      if (take("^") || take("**")) {
        Expression power{Kind::chain, 0, "^", {}, next_ - 1};
        power.arguments.push_back(std::move(result));
        power.arguments.push_back(signed_power());
        result = std::move(power);
      }
    }
    --depth_;
    return result;
  }

  Expression operand() {
    if (take("(")) {
      Expression inner = chain();
      expect_close("expected ) here");
      return inner;
    }
    Expression result{Kind::name, 0, "", {}, next_};
    if (take("`")) {
      result.text = quoted('`');
    } else if (take("\"") || take("'")) {
      result.kind = Kind::text;
      result.text = quoted(source_[next_ - 1]);
    } else if (starts_number(source_.substr(next_))) {
      result.kind = Kind::number;
      const char* end = fast_float::from_chars(source_.data() + next_,
                                               source_.data() + source_.size(), result.number)
                            .ptr;
      if (!std::isfinite(result.number)) fail("this number is too large");
      next_ = end - source_.data();
    } else {
      while (next_ < source_.size() && in_name(source_[next_])) result.text += source_[next_++];
      if (result.text.empty()) fail("expected a name, a number or ( here");
      if (result.text == ".") {
        result.kind = Kind::dot;
      } else if (take("(")) {
        result.kind = Kind::call;
        result.arguments.push_back(argument());
        while (take(",")) result.arguments.push_back(argument());
        expect_close("expected , or ) here");
      }
    }
    return result;
  }

  void expect_close(std::string_view message) {
    skip_spaces();
    expect(')', source_.substr(next_).starts_with('=') ? "write == to compare" : message);
  }

  Expression argument() {
    Expression value = chain();
    if (value.kind != Kind::name || !take("=")) return value;
    value.kind = Kind::keyword;
    value.arguments.push_back(chain());
    return value;
  }

  /// A doubled backtick stands for one. In a text, a backslash keeps the letter after it.
  std::string quoted(char mark) {
    const std::size_t opening = next_ - 1;
    std::string text;
    while (next_ < source_.size()) {
      const char letter = source_[next_++];
      const bool escapes =
          next_ < source_.size() &&
          (mark == '`' ? letter == mark && source_[next_] == mark : letter == '\\');
      if (letter == mark && !escapes) return text;
      text += escapes ? source_[next_++] : letter;
    }
    fail_at(source_, opening,
            fmt::format("this {} is never closed", mark == '`' ? "backtick" : "quote"));
  }

  std::string_view source_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

Operator operator_of(char sign) {
  const auto* found = std::ranges::find(kOperators, sign, &Operator::sign);
  return found == kOperators.end() ? Operator{'^', "^", kNegationLevel + 1} : *found;
}

std::size_t tightness(const Expression& expression) {
  return expression.kind == Kind::chain        ? operator_of(expression.text[0]).level
         : expression.kind == Kind::complement ? kComplementLevel
         : expression.kind == Kind::negation   ? kNegationLevel
                                               : kNegationLevel + 2;
}

}  // namespace

bool Expression::is_condition() const {
  if (is_call("I")) return arguments[0].is_condition();
  return tightness(*this) < kSumLevel || (kind == Kind::chain && text[0] == '%');
}

bool has_settings(const Expression& call) {
  constexpr std::array<std::string_view, 5> kNames{"bs", "cut", "ns", "poly", "relevel"};
  return call.kind == Kind::call && std::ranges::contains(kNames, call.text);
}

void fail_at(std::string_view source, std::size_t position, std::string_view message) {
  constexpr std::size_t kContext = 50;
  const auto continues = [](char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
  };
  std::size_t first = position - std::min(position, kContext);
  while (first < position && continues(source[first])) ++first;
  std::size_t last = std::min(source.size(), position + kContext);
  while (last < source.size() && continues(source[last])) ++last;
  std::string shown(source.substr(first, last - first));
  std::ranges::replace_if(shown, [](char byte) { return byte >= 0 && byte < ' '; }, ' ');
  const auto before = source.substr(first, position - first);
  const std::size_t indent = before.size() - std::ranges::count_if(before, continues);
  throw InputError(fmt::format("{}\n  {}\n  {}^", message, shown, std::string(indent, ' ')));
}

ParsedFormula parse_formula(std::string_view source) {
  Parser parser(source);
  ParsedFormula formula;
  formula.target = parser.chain();
  parser.expect(
      '~', "expected ~ here, as in y ~ a + b (put a name with spaces or signs in `backticks`)");
  formula.terms = parser.chain(kSumLevel);
  for (bool more = parser.take("|"); more; more = parser.take("+"))
    formula.absorbed.push_back(parser.chain(kSumLevel + 1));
  parser.expect_end();
  return formula;
}

Expression parse_expression(std::string_view source) {
  Parser parser(source);
  Expression expression = parser.chain();
  parser.expect_end();
  return expression;
}

std::string spell(const Expression& expression, Spelling spelling) {
  const auto part = [&](const Expression& argument) {
    const std::string text = spell(argument, spelling);
    return tightness(argument) <= tightness(expression) ? "(" + text + ")" : text;
  };
  std::string text;
  switch (expression.kind) {
    case Kind::number:
      return spelling == Spelling::label && !expression.text.empty()
                 ? expression.text
                 : fmt::format("{}", expression.number);
    case Kind::text:
      for (const char letter : expression.text)
        text.append(letter == '"' || letter == '\\' ? "\\" : "") += letter;
      return '"' + text + '"';
    case Kind::keyword:
      return expression.text + " = " + spell(expression.arguments[0], spelling);
    case Kind::complement:
      return "!(" + spell(expression.arguments[0], spelling) + ")";
    case Kind::name:
      return spelling == Spelling::source ? formula_name(expression.text) : expression.text;
    case Kind::dot:
      return ".";
    case Kind::negation:
      return "-" + part(expression.arguments[0]);
    case Kind::call:
      for (const Expression& argument : expression.arguments) {
        text += (text.empty() ? "" : ", ") + spell(argument, spelling);
      }
      return expression.text + "(" + text + ")";
    case Kind::chain:
      text = part(expression.arguments[0]);
      for (std::size_t k = 0; k < expression.text.size(); ++k) {
        const Operator found = operator_of(expression.text[k]);
        const bool spaced = found.level <= kSumLevel || found.sign == '%';
        text += fmt::format("{0}{1}{0}", spaced ? " " : "", found.spelling);
        text += part(expression.arguments[k + 1]);
      }
  }
  return text;
}

}  // namespace talweg
