#pragma once

#include "core/formula/recipe.hpp"

namespace talweg {

/// The labels of a logistic target, in order. Two different values in a column are labels, as are
/// more if they are texts or whole numbers. Otherwise there are none, and the values are
/// proportions.
Levels learn_labels(const Expression& target, const TrainingRows& rows);

/// Makes the label that TableTerms::event names the second of the two.
void choose_event(const std::string& event, const Expression& target, Levels& labels);

}  // namespace talweg
