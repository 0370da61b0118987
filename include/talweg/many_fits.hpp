#pragma once

#include "talweg/tune.hpp"

// What `fit` and `tune` add to their result for groups, several targets, or resamples. A matrix
// here has a row for each member and a column for each term, is stored by rows, and has NaN for no
// answer.
namespace talweg {

struct Grouping {
  struct Key {
    std::string column;
    Levels levels;  ///< Texts, or else only numbers.
    bool dates = false;

    Index size() const { return std::max(std::ssize(levels.names), std::ssize(levels.numbers)); }
    /// Dates are written as 2024-01-31.
    std::string label(Index level) const;
  };

  std::vector<Key> keys;
  /// In order, each group's levels as the digits of one number, the first key's highest.
  std::vector<double> codes;
  double memory = 0;  ///< The bytes that streamed rows may take.

  Index size() const { return std::ssize(codes); }
  Index level(Index group, std::size_t key) const;
  std::string label(Index group, std::size_t key) const {
    return keys[key].label(level(group, key));
  }
};

/// Levels of a category that a group's rows lacked, and for which it therefore predicts nothing.
struct UnseenLevels {
  Index group = 0;
  std::vector<Index> columns;  ///< The stored columns that mark them.
  bool baseline = false;       ///< It lacked the level that none of the columns marks, not theirs.
};

struct ModelSet {
  std::shared_ptr<const Grouping> grouping;  ///< Null for several targets.
  std::vector<std::string> targets;
  Basis shared_basis;
  std::vector<Basis> own_bases;  ///< Each member's. One with no terms stands for the shared one.
  std::vector<double> weights;
  std::vector<UnseenLevels> unseen;  ///< In order of group.

  Index size() const { return std::ssize(own_bases); }
  /// Its target, or its labels with commas between.
  std::string name(Index member) const;
};

/// One member's function, of a model that has a set. Its weights are NaN if it has no answer.
Model member_of(const Model& model, Index member);

struct FitSet {
  std::vector<Status> statuses;
  std::vector<Index> rows;
  std::vector<double> objectives;
  std::vector<double> r2;
  std::vector<double> coefficients;
  /// These three are empty unless standard errors were asked for.
  std::vector<double> standard_errors;
  std::vector<double> lower;
  std::vector<double> upper;
  /// From `tune`: each target's winner, with no `fold_errors`.
  std::vector<Candidate> winners;
};

struct Bootstrap {
  std::vector<double> replicates;
  /// With a penalty that sets coefficients to 0, each term's share of replicates in which it is
  /// not.
  std::vector<double> selected;
};

/// Whether they ask for groups or several targets.
bool has_many_fits(const TableTerms& terms);

/// The JSON keys of groups or targets that take no row for each of them.
std::string members_json(const Fit& fit);

/// A row for each term, of each group or target if there are those: its coefficient, standard error
/// and 95% interval.
std::string coefficients_csv(const Fit& fit);

}  // namespace talweg
