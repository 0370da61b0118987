#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

namespace talweg {

/// A function of one number that a formula may call.
struct Function {
  std::string_view name;
  double (*apply)(double);
};

inline constexpr std::array<Function, 11> kFunctions{{
    {"I", [](double x) { return x; }},
    {"log", [](double x) { return std::log(x); }},
    {"log2", [](double x) { return std::log2(x); }},
    {"log10", [](double x) { return std::log10(x); }},
    {"log1p", [](double x) { return std::log1p(x); }},
    {"exp", [](double x) { return std::exp(x); }},
    {"sqrt", [](double x) { return std::sqrt(x); }},
    {"abs", [](double x) { return std::abs(x); }},
    {"sin", [](double x) { return std::sin(x); }},
    {"cos", [](double x) { return std::cos(x); }},
    {"tan", [](double x) { return std::tan(x); }},
}};

/// Null if there is none of that name.
inline const Function* find_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

}  // namespace talweg
