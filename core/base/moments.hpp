#pragma once

#include <cmath>
#include <span>

#include "core/base/across_ranks.hpp"

namespace talweg {

/// A weighted mean and variance that add across blocks and ranks. They are long doubles, for the
/// range as well as the digits.
struct Moments {
  long double weight = 0;
  long double mean = 0;
  long double squares = 0;  ///< About the mean.

  /// Empty `weights` are all 1.
  static Moments of(std::span<const double> values, std::span<const double> weights = {}) {
    const auto weight_of = [&](std::size_t i) -> long double {
      return weights.empty() ? 1 : weights[i];
    };
    std::size_t first = 0;
    while (first < values.size() && weight_of(first) == 0) ++first;
    if (first == values.size()) return {};
    const long double origin = values[first];
    long double total = 0;
    long double sum = 0;
    for (std::size_t i = first; i < values.size(); ++i) {
      total += weight_of(i);
      sum += weight_of(i) * (values[i] - origin);
    }
    const long double centre = origin + sum / total;
    long double spread = 0;
    for (std::size_t i = first; i < values.size(); ++i)
      spread += weight_of(i) * (values[i] - centre) * (values[i] - centre);
    return {total, centre, spread};
  }

  Moments& operator+=(const Moments& other) {
    if (other.weight == 0) return *this;
    const long double share = other.weight / (weight + other.weight);
    const long double apart = other.mean - mean;
    squares += other.squares + apart * apart * weight * share;
    mean += apart * share;
    weight += other.weight;
    return *this;
  }

  double average() const { return static_cast<double>(mean); }
  /// Over the population.
  double deviation() const { return static_cast<double>(std::sqrt(squares / weight)); }
};

}  // namespace talweg
