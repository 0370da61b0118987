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
/// Operators that chain from the left, loosest first. Then come negation and `^`.
constexpr std::array<std::string_view, 3> kChains{"+-", "*/", ":"};

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source) {}

  Expression chain(std::size_t level = 0) {
    if (level == kChains.size()) return signed_power();
    Expression first = chain(level + 1);
    if (!at_one_of(kChains.at(level))) return first;
    Expression result{Kind::chain, 0, "", {}, next_};
    result.arguments.push_back(std::move(first));
    while (at_one_of(kChains.at(level))) {
      result.text += source_[next_++];
      result.arguments.push_back(chain(level + 1));
    }
    return result;
  }

  void expect(char wanted, std::string_view message) {
    if (!take({&wanted, 1})) fail(message);
  }

  void expect_end() {
    skip_spaces();
    if (next_ == source_.size()) return;
    fail(source_[next_] == ')' ? "this ) closes nothing"
                               : "expected an operator here, such as * (put a name with spaces or "
                                 "signs in `backticks`)");
  }

 private:
  [[noreturn]] void fail(std::string_view message) const { fail_at(source_, next_, message); }

  void skip_spaces() {
    next_ = std::min(source_.size(), source_.find_first_not_of(" \t\r\n", next_));
  }

  bool at_one_of(std::string_view letters) {
    skip_spaces();
    return next_ < source_.size() && letters.find(source_[next_]) != std::string_view::npos;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!source_.substr(next_).starts_with(token)) return false;
    next_ += token.size();
    return true;
  }

  Expression signed_power() {
    if (++depth_ > kMaxNesting) fail(fmt::format("nested more than {} deep", kMaxNesting));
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
      expect(')', "expected ) here");
      return inner;
    }
    Expression result{Kind::name, 0, "", {}, next_};
    if (take("`")) {
      result.text = quoted_name();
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
        result.arguments.push_back(chain());
        while (take(",")) result.arguments.push_back(chain());
        expect(')', "expected , or ) here");
      }
    }
    return result;
  }

  /// A doubled backtick stands for one.
  std::string quoted_name() {
    std::string name;
    for (;;) {
      const std::size_t close = source_.find('`', next_);
      if (close == std::string_view::npos)
        fail_at(source_, next_ - 1, "this backtick is never closed");
      name += source_.substr(next_, close - next_);
      next_ = close + 1;
      if (next_ == source_.size() || source_[next_] != '`') return name;
      name += source_[next_++];
    }
  }

  std::string_view source_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

std::size_t tightness(const Expression& expression) {
  if (expression.kind == Kind::negation) return kChains.size();
  if (expression.kind != Kind::chain) return kChains.size() + 2;
  for (std::size_t level = 0; level < kChains.size(); ++level) {
    if (kChains.at(level).find(expression.text[0]) != std::string_view::npos) return level;
  }
  return kChains.size() + 1;
}

}  // namespace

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
  formula.terms = parser.chain();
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
      return fmt::format("{}", expression.number);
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
        const char sign = expression.text[k];
        text += tightness(expression) == 0 ? std::string{' ', sign, ' '} : std::string(1, sign);
        text += part(expression.arguments[k + 1]);
      }
  }
  return text;
}

}  // namespace talweg
