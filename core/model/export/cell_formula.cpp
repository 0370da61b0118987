// A program as one formula in Excel's English syntax, with functions that every spreadsheet has.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/model/export/languages.hpp"
#include "talweg/error.hpp"

namespace talweg::exporting {
namespace {

// Excel's limits.
constexpr std::size_t kMaxCharacters = 8192;
constexpr std::size_t kMaxTextCharacters = 255;
constexpr int kMaxNesting = 64;

constexpr int kDaysTo1970 = 25569;  // From the day that spreadsheets count as 0.

[[noreturn]] void refuse(std::string_view reason) {
  throw InputError(fmt::format("{}; export the model to C or Python", reason));
}

std::string number_in_cell(double value) {
  if (!std::isfinite(value)) refuse("a spreadsheet has no infinity");
  std::string digits = fmt::format("{}", value);
  std::ranges::replace(digits, 'e', 'E');
  return digits;
}

std::string text_in_cell(std::string_view text) {
  if (text.size() > kMaxTextCharacters)
    refuse(
        fmt::format("a level is too long for a spreadsheet's formula, at {} bytes", text.size()));
  std::string quoted = "\"";
  for (const char letter : text) {
    // Pasted, the rest would land in another cell, as a formula of its own.
    if (static_cast<unsigned char>(letter) < ' ')
      refuse("a level has a tab or a line break, which a spreadsheet's formula cannot hold");
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

int nesting_of(std::string_view formula) {
  int depth = 0;
  int deepest = 0;
  bool in_text = false;
  for (const char letter : formula) {
    if (letter == '"') in_text = !in_text;
    if (!in_text) depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    deepest = std::max(deepest, depth);
  }
  return deepest;
}

class FormulaWriter {
 public:
  explicit FormulaWriter(const Program& program) : program_(program), cells_(cell_names(program)) {}

  std::string formula() const {
    // An empty cell would count as 0.
    std::vector<std::string> numbers;
    std::vector<std::string> others;
    for (std::size_t k = 0; k < cells_.size(); ++k) {
      const Input& input = program_.inputs[k];
      (input.is_text || is_truth(input) ? others : numbers).push_back(cells_[k]);
    }
    std::vector<std::string> counts;
    if (!numbers.empty()) counts.push_back(fmt::format("COUNT({})", cell_list(numbers)));
    if (!others.empty()) counts.push_back(fmt::format("COUNTA({})", cell_list(others)));
    const std::string body = spelling(program_.steps.back());
    const std::string whole =
        cells_.empty()
            ? "=" + body
            : fmt::format("=IF({}={},{},NA())", fmt::join(counts, "+"), cells_.size(), body);
    if (nesting_of(whole) > kMaxNesting)
      refuse(fmt::format("the formula nests more deeply than Excel's limit of {}", kMaxNesting));
    return bounded(whole);
  }

 private:
  static bool is_truth(const Input& input) {
    return input.notation.form == Notation::Form::boolean ||
           input.notation.form == Notation::Form::truth_words;
  }

  std::string cell_list(const std::vector<std::string>& some) const {
    if (some.size() == cells_.size() && some.size() > 2) return some.front() + ":" + some.back();
    return fmt::format("{}", fmt::join(some, ","));
  }

  static std::string bounded(std::string text) {
    if (text.size() > kMaxCharacters)
      refuse(
          fmt::format("the formula is longer than Excel's limit of {} characters", kMaxCharacters));
    return text;
  }

  template <class Items, class Spell>
  static std::string array_of(const Items& items, Spell spell_item) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "{" : ",") + spell_item(item);
    return text + "}";
  }

  std::string cell(Index k) const {
    const Input& input = program_.inputs[k];
    if (input.is_text) return cells_[k];
    if (input.notation.form == Notation::Form::date)
      return fmt::format("({}-{})", cells_[k], kDaysTo1970);
    return is_truth(input) ? "(1*" + cells_[k] + ")" : cells_[k];
  }

  /// From 1. Unlike MATCH on texts, EXACT minds case, and takes * and ? as themselves.
  std::string place_of(const Node& level) const {
    const Levels& levels = program_.levels[level.index];
    const std::string given = spelling(level.arguments[0]);
    if (!levels.numbers.empty())
      return fmt::format("MATCH({},{},0)", given, array_of(levels.numbers, number_in_cell));
    return fmt::format("MATCH(1,1*EXACT({},{}),0)", given, array_of(levels.names, text_in_cell));
  }

  const Node& resolved(const Node& node) const {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the program owns every node.
    return node.kind == Node::Kind::step ? program_.steps[node.index] : node;
  }

  std::string spelling(const Node& node) const {
    using Kind = Node::Kind;
    const auto part = [&](std::size_t k) { return spelling(node.arguments[k]); };
    switch (node.kind) {
      case Kind::number:
        return number_in_cell(node.number);
      case Kind::input:
        return cell(node.index);
      case Kind::step: {
        const Node& step = resolved(node);
        return bounded(step.kind == Kind::chain ? "(" + spelling(step) + ")" : spelling(step));
      }
      case Kind::compare:
        return fmt::format("IF({}{}{},1,0)", part(0),
                           node.text == "=="   ? "="
                           : node.text == "!=" ? "<>"
                                               : node.text,
                           part(1));
      case Kind::is_text:
        return fmt::format("IF(EXACT({},{}),1,0)", cells_[node.index], text_in_cell(node.text));
      case Kind::choice:
        return fmt::format("IF({},{},{})", part(0), part(1), part(2));
      case Kind::level:
        return "(" + place_of(node) + "-1)";
      case Kind::lookup: {
        const Node& place = resolved(node.arguments[0]);
        return fmt::format("INDEX({},1,{})", array_of(program_.tables[node.index], number_in_cell),
                           place.kind == Kind::level ? place_of(place) : "1+" + part(0));
      }
      case Kind::call:
      case Kind::chain:
        break;
    }
    std::vector<std::string> parts;
    parts.reserve(node.arguments.size());
    for (std::size_t k = 0; k < node.arguments.size(); ++k) parts.push_back(part(k));
    return bounded(node.kind == Kind::call ? filled(builtin(node.text).excel, parts)
                                           : chained(node, parts, ""));
  }

  const Program& program_;
  std::vector<std::string> cells_;
};

}  // namespace

std::vector<std::string> cell_names(const Program& program) {
  std::vector<std::string> names;
  for (std::size_t column = 1; column <= program.inputs.size(); ++column) {
    std::string name = "2";
    for (std::size_t rest = column; rest > 0; rest = (rest - 1) / 26)
      name.insert(name.begin(), static_cast<char>('A' + (rest - 1) % 26));
    names.push_back(std::move(name));
  }
  return names;
}

std::string cell_formula(const Program& program) { return FormulaWriter(program).formula(); }

}  // namespace talweg::exporting
