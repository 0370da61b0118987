#include "core/model/export/rounding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

#include "core/table/cells.hpp"

namespace talweg::exporting {
namespace {

/// Runs a program with each number rounded to a Real. A text is its place in Input::levels.
template <class Real>
class Evaluator {
 public:
  explicit Evaluator(const Program& program, bool cuts_constants = false)
      : program_(program), cuts_constants_(cuts_constants) {}

  Real result(std::span<const double> inputs) {
    inputs_ = inputs;
    steps_.clear();
    for (const Node& step : program_.steps) steps_.push_back(value(step));
    return steps_.back();
  }

 private:
  Real constant(double number) {
    if (!cuts_constants_ || !std::isfinite(number)) return static_cast<Real>(number);
    const auto [entry, fresh] = cut_.try_emplace(number);
    if (fresh) {
      std::string digits = fmt::format("{:.16e}", number);
      digits.erase(digits.find('e') - 2, 2);
      const bool is_short = parse_number(fmt::format("{:.15g}", number), '.') == number;
      entry->second = is_short ? number : parse_number(digits, '.').value_or(number);
    }
    return static_cast<Real>(entry->second);
  }

  Real chain(const Node& node) {
    Real total = value(node.arguments[0]);
    for (std::size_t k = 0; k < node.text.size(); ++k) {
      const Real next = value(node.arguments[k + 1]);
      const char sign = node.text[k];
      total = sign == '+'   ? total + next
              : sign == '-' ? total - next
              : sign == '*' ? total * next
                            : total / next;
    }
    return total;
  }

  Real compare(const Node& node) {
    const Real a = value(node.arguments[0]);
    const Real b = value(node.arguments[1]);
    if (std::isnan(a) || std::isnan(b)) return NAN;
    if (node.text == "!=") return a != b ? 1 : 0;
    return node.text.contains(a < b ? '<' : a > b ? '>' : '=') ? 1 : 0;
  }

  Real level(const Node& node) {
    const std::vector<double>& numbers = program_.levels[node.index].numbers;
    const Real given = value(node.arguments[0]);
    if (numbers.empty()) return given;
    const auto rounded = [](double number) { return static_cast<Real>(number); };
    const auto found = std::ranges::lower_bound(numbers, given, {}, rounded);
    const bool known = found != numbers.end() && rounded(*found) == given;
    return known ? static_cast<Real>(found - numbers.begin()) : NAN;
  }

  Real value(const Node& node) {
    const std::vector<Node>& parts = node.arguments;
    switch (node.kind) {
      case Node::Kind::number:
        return constant(node.number);
      case Node::Kind::input:
        return static_cast<Real>(inputs_[node.index]);
      case Node::Kind::step:
        return steps_[node.index];
      case Node::Kind::call:
        return static_cast<Real>(
            builtin(node.text).apply(value(parts[0]), parts.size() > 1 ? value(parts[1]) : 0));
      case Node::Kind::chain:
        return chain(node);
      case Node::Kind::compare:
        return compare(node);
      case Node::Kind::is_text: {
        const std::vector<std::string>& texts = program_.inputs[node.index].levels.names;
        const auto place = static_cast<std::size_t>(inputs_[node.index]);
        return place < texts.size() && texts[place] == node.text ? 1 : 0;
      }
      case Node::Kind::choice:
        return value(parts[value(parts[0]) != 0 ? 1 : 2]);
      case Node::Kind::level:
        return level(node);
      case Node::Kind::lookup:
        break;
    }
    const Real place = value(parts[0]);
    return std::isnan(place)
               ? NAN
               : constant(program_.tables[node.index].at(static_cast<std::size_t>(place)));
  }

  const Program& program_;
  bool cuts_constants_;
  std::span<const double> inputs_;
  std::vector<Real> steps_;
  std::unordered_map<double, double> cut_;
};

/// For a share from 0 up to 1.
double input_at(const Input& input, double share) {
  if (!input.is_category && !input.is_text) {
    const TrainingRange range = input.range.value_or(TrainingRange());
    return std::lerp(range.min, range.max, share);
  }
  // A text that is only compared may also be none of its texts.
  const auto count = static_cast<double>(input.levels.names.size() + (input.is_category ? 0 : 1));
  const double place = std::floor(share * count);
  return input.is_text ? place : input.levels.numbers[static_cast<std::size_t>(place)];
}

}  // namespace

RoundingErrors rounding_errors(const Program& program) {
  constexpr int kPoints = 1000;
  const auto known = [](const Input& input) {
    return input.range || input.is_category || input.is_text;
  };
  if (!std::ranges::all_of(program.inputs, known)) return {};
  Evaluator<long double> exact(program);
  Evaluator<double> float64(program);
  Evaluator<double> spreadsheet(program, true);
  Evaluator<float> float32(program);
  // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc*): an export repeats its text.
  std::mt19937_64 random(1);
  std::vector<double> point(program.inputs.size());
  RoundingErrors errors;
  for (int trial = 0; trial < kPoints; ++trial) {
    for (std::size_t k = 0; k < point.size(); ++k)
      point[k] = input_at(program.inputs[k], std::ldexp(static_cast<double>(random() >> 11U), -53));
    const long double expected = exact.result(point);
    if (!std::isfinite(static_cast<double>(expected))) continue;
    const auto note = [&](double& largest, long double found) {
      largest = std::isfinite(found)
                    ? std::max(largest, static_cast<double>(std::abs(found - expected)))
                    : HUGE_VAL;
    };
    note(errors.float64, float64.result(point));
    note(errors.spreadsheet, spreadsheet.result(point));
    note(errors.float32, float32.result(point));
    ++errors.points;
  }
  return errors;
}

}  // namespace talweg::exporting
