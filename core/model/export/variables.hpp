#pragma once

#include "core/formula/recipe.hpp"
#include "core/model/export/program.hpp"

namespace talweg::exporting {

/// Starts a program with a model's inputs, and adds the steps that make its variables from them.
class Variables {
 public:
  Variables(const Model& model, const Recipe& recipe, Program& program);

  /// A reference to it as a step, unless it is as short as one.
  Node define(Node node);
  Node lookup(std::vector<double> table, Node place);
  Node arithmetic(const Expression& expression);

  /// A number's value, or for a spline, where it lies in its piece.
  Node value(Index variable);
  /// Numbers the combinations of categories' levels and splines' pieces, with the first as the
  /// lowest digit.
  Node cell(std::span<const Index> variables);
  /// How many levels or pieces it has.
  Index radix(Index variable) const;

 private:
  void find_inputs(const Model& model);
  void describe_input(Input& input, const Model& model) const;
  Node input(const std::string& column) const;
  Node guarded(Node node);
  Node call(const Expression& expression);
  Node chain(const Expression& expression);
  Node data(Index variable);
  Node digit(Index variable);

  const Recipe& recipe_;
  Program& program_;
  std::map<std::string, Index> places_;
  std::map<Index, Node> data_;
  std::map<Index, Node> values_;
  std::map<Index, Node> digits_;
};

}  // namespace talweg::exporting
