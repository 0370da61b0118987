#pragma once

#include "tests/support/data.hpp"

namespace talweg::test {

/// Turns a sample's target into one that the loss takes.
inline Sample for_loss(Sample sample, Loss loss) {
  for (double& target : sample.y) {
    if (loss == Loss::logistic) target = std::sin(40 * target) + target / 3 > 1 ? 1 : 0;
    if (loss == Loss::poisson) target = std::floor(std::abs(target));
  }
  return sample;
}

struct Case {
  std::string name;
  Sample sample;
  FitOptions options;
  int degree = 1;
};

/// Between them, every loss, kind of penalty, direction solver and method.
inline std::vector<Case> varied_cases(Index rows) {
  const Sample tall = Sample::random(rows, 4, 1);
  const Sample labels = for_loss(tall, Loss::logistic);
  const PlainOptions from_rows{.step = 0.1, .gradient = GradientSource::rows};
  return {{"least squares", tall, {}},
          {"polynomial", tall, {}, 2},
          {"lasso", tall, {.lambda = 0.05, .p = 1}},
          {"factors and bounds",
           tall,
           {.lambda = 0.05, .p = 1, .penalty_factors = {{"c1", 0}}, .bounds = {{"", -0.2, 0.3}}}},
          {"Huber", tall, {.loss = Loss::huber}},
          {"logistic", labels, {.loss = Loss::logistic}},
          {"Poisson, Lp",
           for_loss(tall, Loss::poisson),
           {.loss = Loss::poisson, .lambda = 0.01, .p = 1.5}},
          {"wide ridge", Sample::random(30, 70, 2), {.lambda = 0.1}},
          {"plain, from the Gram matrix", tall, {.method = Method::plain, .steps = 12}},
          {"plain, from the rows",
           labels,
           {.loss = Loss::logistic, .method = Method::plain, .steps = 3, .plain = from_rows}}};
}

}  // namespace talweg::test
