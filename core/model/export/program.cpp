#include "core/model/export/program.hpp"

#include <fmt/format.h>

#include "core/formula/functions.hpp"
#include "talweg/error.hpp"

namespace talweg::exporting {
namespace {

using Wide = long double;

constexpr std::array<Builtin, 15> kBuiltins{{
    {"log", "log({})", "math.log({})", "LN({})", [](Wide x, Wide) { return std::log(x); }},
    {"log2", "log2({})", "math.log2({})", "LOG({},2)", [](Wide x, Wide) { return std::log2(x); }},
    {"log10", "log10({})", "math.log10({})", "LOG10({})",
     [](Wide x, Wide) { return std::log10(x); }},
    {"log1p", "log1p({})", "math.log1p({})", "LN(1+{})",
     [](Wide x, Wide) { return std::log1p(x); }},
    {"exp", "exp({})", "math.exp({})", "EXP({})", [](Wide x, Wide) { return std::exp(x); }},
    {"sqrt", "sqrt({})", "math.sqrt({})", "SQRT({})", [](Wide x, Wide) { return std::sqrt(x); }},
    {"abs", "fabs({})", "math.fabs({})", "ABS({})", [](Wide x, Wide) { return std::abs(x); }},
    {"sin", "sin({})", "math.sin({})", "SIN({})", [](Wide x, Wide) { return std::sin(x); }},
    {"cos", "cos({})", "math.cos({})", "COS({})", [](Wide x, Wide) { return std::cos(x); }},
    {"tan", "tan({})", "math.tan({})", "TAN({})", [](Wide x, Wide) { return std::tan(x); }},
    {"^", "pow({}, {})", "math.pow({}, {})", "POWER({},{})",
     [](Wide a, Wide b) { return std::pow(a, b); }},
    {"pmin", "fmin({}, {})", "min({}, {})", "MIN({},{})",
     [](Wide a, Wide b) { return std::min(a, b); }},
    {"pmax", "fmax({}, {})", "max({}, {})", "MAX({},{})",
     [](Wide a, Wide b) { return std::max(a, b); }},
    // These two keep a NaN in their first argument, which is short enough to repeat.
    {"at most", "({0} > {1} ? {1} : {0})", "min({}, {})", "MIN({},{})",
     [](Wide a, Wide b) { return std::min(a, b); }},
    {"at least", "({0} < {1} ? {1} : {0})", "max({}, {})", "MAX({},{})",
     [](Wide a, Wide b) { return std::max(a, b); }},
}};

static_assert(std::ranges::all_of(kFunctions,
                                  [](const Function& function) {
                                    return function.name == "I" ||
                                           std::ranges::contains(kBuiltins, function.name,
                                                                 &Builtin::name);
                                  }),
              "a formula's function needs its spellings here");

}  // namespace

const Builtin& builtin(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (found == kBuiltins.end()) throw InputError(fmt::format("{}() cannot be exported", name));
  return *found;
}

Node combined(Node left, char sign, Node right) {
  const bool sum = sign == '+' || sign == '-';
  if (right.is(sum ? 0 : 1)) return left;
  if ((sign == '+' && left.is(0)) || (sign == '*' && left.is(1))) return right;
  // a + −3 × b reads better as a − 3 × b, and is the same to the bit.
  Node& leading = right.kind == Node::Kind::chain && !right.is_sum() ? right.arguments[0] : right;
  if (sum && leading.kind == Node::Kind::number && leading.number < 0) {
    leading.number = -leading.number;
    sign = sign == '+' ? '-' : '+';
  }
  if (left.kind != Node::Kind::chain || left.is_sum() != sum) {
    Node chain{Node::Kind::chain};
    chain.arguments.push_back(std::move(left));
    left = std::move(chain);
  }
  left.text += sign;
  left.arguments.push_back(std::move(right));
  return left;
}

std::string chained(const Node& chain, const std::vector<std::string>& parts,
                    std::string_view space) {
  std::string text;
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const Node& part = chain.arguments[k];
    const bool brackets = part.kind == Node::Kind::chain ? part.is_sum() || !chain.is_sum()
                                                         : k > 0 && parts[k].starts_with('-');
    if (k > 0) text += fmt::format("{0}{1}{0}", space, chain.text[k - 1]);
    text += brackets ? "(" + parts[k] + ")" : parts[k];
  }
  return text;
}

std::string filled(std::string_view pattern, const std::vector<std::string>& arguments) {
  return fmt::format(fmt::runtime(pattern), arguments.front(), arguments.back());
}

}  // namespace talweg::exporting
