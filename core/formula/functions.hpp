#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>
#include <string_view>

namespace talweg {

/// A function of one number that a formula may call.
struct Function {
  std::string_view name;
  double (*apply)(double);
  double (*derivative)(double);
};

inline constexpr std::array<Function, 11> kFunctions{{
    {"I", [](double x) { return x; }, [](double) { return 1.0; }},
    {"log", [](double x) { return std::log(x); }, [](double x) { return 1 / x; }},
    {"log2", [](double x) { return std::log2(x); },
     [](double x) { return std::numbers::log2e / x; }},
    {"log10", [](double x) { return std::log10(x); },
     [](double x) { return std::numbers::log10e / x; }},
    {"log1p", [](double x) { return std::log1p(x); }, [](double x) { return 1 / (1 + x); }},
    {"exp", [](double x) { return std::exp(x); }, [](double x) { return std::exp(x); }},
    {"sqrt", [](double x) { return std::sqrt(x); }, [](double x) { return 0.5 / std::sqrt(x); }},
    {"abs", [](double x) { return std::abs(x); },
     [](double x) { return x == 0 ? 0 : std::copysign(1.0, x); }},
    {"sin", [](double x) { return std::sin(x); }, [](double x) { return std::cos(x); }},
    {"cos", [](double x) { return std::cos(x); }, [](double x) { return -std::sin(x); }},
    {"tan", [](double x) { return std::tan(x); },
     [](double x) { return std::pow(std::cos(x), -2); }},
}};

/// Null if there is none of that name.
inline const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

inline std::string function_names() {
  std::string names;
  for (const Function& function : kFunctions)
    names.append(names.empty() ? "" : ", ").append(function.name);
  return names;
}

/// For an Operator's sign, or ^.
inline double operate(char sign, double a, double b) {
  const auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
  switch (sign) {
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '*':
      return a * b;
    case '/':
      return a / b;
    case '<':
      return truth(a < b);
    case 'L':
      return truth(a <= b);
    case '>':
      return truth(a > b);
    case 'G':
      return truth(a >= b);
    case '=':
      return truth(a == b);
    case 'N':
      return truth(a != b);
    case '&':
      return truth(a != 0 && b != 0);
    case '|':
      return truth(a != 0 || b != 0);
    default:
      return std::pow(a, b);
  }
}

}  // namespace talweg
