#pragma once

#include "talweg/export.hpp"

// A model as plain arithmetic on its inputs, which each language then only spells.
namespace talweg::exporting {

/// A function as each language spells it, with {} for each argument.
struct Builtin {
  std::string_view name;
  std::string_view c;
  std::string_view python;
  std::string_view excel;
  long double (*apply)(long double, long double);
};

/// Throws InputError, by name, for one that cannot be exported.
const Builtin& builtin(std::string_view name);

struct Node {
  enum class Kind {
    number,
    input,    ///< Program::inputs[index]
    step,     ///< Program::steps[index]
    call,     ///< Of the builtin that `text` names.
    chain,    ///< As in Expression, with only + and −, or only × and ÷.
    compare,  ///< 1 or 0, by the operator that `text` spells as C does.
    is_text,  ///< 1 if the input `index` is `text`, or else 0.
    choice,   ///< The second argument, or the third if the first is 0.
    level,    ///< The argument's place in Program::levels[index]. There is no result without one.
    lookup,   ///< The entry of Program::tables[index] at the argument, from 0.
  };

  Kind kind = Kind::number;
  double number = 0;
  Index index = 0;
  std::string text;
  std::vector<Node> arguments;

  static Node of(double number) { return {Kind::number, number}; }
  static Node call(std::string_view name, std::vector<Node> arguments) {
    return {Kind::call, 0, 0, std::string(builtin(name).name), std::move(arguments)};
  }
  static Node compare(Node left, std::string spelling, Node right) {
    return {Kind::compare, 0, 0, std::move(spelling), {std::move(left), std::move(right)}};
  }

  bool is(double value) const { return kind == Kind::number && number == value; }
  bool is_sum() const { return kind == Kind::chain && (text[0] == '+' || text[0] == '-'); }
};

/// `sign` is one of + - * /. Adding 0 and multiplying by 1 are left out.
Node combined(Node left, char sign, Node right);

struct Input {
  std::string column;
  Notation notation;
  bool is_text = false;
  /// The values that it takes, if it is a category, or some of them if it is compared with texts.
  Levels levels;
  bool is_category = false;
  std::optional<TrainingRange> range;
  /// A comparison or a minimum would hide that it is missing.
  bool needs_guard = false;
};

struct Program {
  std::vector<Input> inputs;
  std::vector<Levels> levels;
  std::vector<std::vector<double>> tables;
  std::vector<Node> steps;  ///< Each uses only those before it. The last is the result.
  std::string meaning;      ///< Of the result, in words.
};

/// Throws InputError for a model that it cannot express.
Program program_of(const Model& model, bool original_units);

/// A chain, given its arguments' spellings, with `space` around each sign.
std::string chained(const Node& chain, const std::vector<std::string>& parts,
                    std::string_view space);

/// With the arguments in place of each {}.
std::string filled(std::string_view pattern, const std::vector<std::string>& arguments);

}  // namespace talweg::exporting
