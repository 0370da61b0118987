#pragma once

#include <algorithm>

#include "core/batch/lambda_path.hpp"
#include "talweg/tune.hpp"

namespace talweg {

/// Sorted, without repeats, and never empty.
template <class T>
std::vector<T> distinct(std::vector<T> values, T otherwise) {
  if (values.empty()) return {otherwise};
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

/// The lists that `tune` tries. λ falls, and is empty for the default path.
struct Grid {
  Grid(int degree, const FitOptions& options, const TuneOptions& lists)
      : degrees(distinct(lists.degrees, degree)),
        ps(distinct(lists.ps, options.p)),
        l1_ratios(distinct(lists.l1_ratios, options.l1_ratio)),
        steps(distinct<std::optional<double>>({lists.step_sizes.begin(), lists.step_sizes.end()},
                                              options.plain.step)) {
    if (!lists.lambdas.empty()) lambdas = distinct(lists.lambdas, 0.0);
    std::ranges::reverse(lambdas);
  }

  std::size_t for_each_degree() const {
    return ps.size() * l1_ratios.size() * steps.size() *
           (lambdas.empty() ? std::size_t{kPathLength} : lambdas.size());
  }

  void add(int degree, std::span<const double> path, double p, double l1_ratio,
           std::vector<Candidate>& candidates) const {
    for (const double lambda : path) {
      for (const std::optional<double>& step : steps)
        candidates.push_back({degree, lambda, p, l1_ratio, step});
    }
  }

  std::vector<int> degrees;
  std::vector<double> ps;
  std::vector<double> l1_ratios;
  std::vector<std::optional<double>> steps;
  std::vector<double> lambdas;
};

inline FitOptions options_for(FitOptions options, const Candidate& candidate) {
  options.lambda = candidate.lambda;
  options.p = candidate.p;
  options.l1_ratio = candidate.l1_ratio;
  options.plain.step = candidate.step;
  return options;
}

}  // namespace talweg
