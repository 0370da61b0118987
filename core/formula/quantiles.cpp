#include "core/formula/quantiles.hpp"

#include <bit>
#include <cmath>

#include "core/base/across_ranks.hpp"

namespace talweg {
namespace {

constexpr int kDigitBits = 11;
constexpr std::size_t kDigits = 1U << kDigitBits;
constexpr std::uint64_t kSignBit = 1ULL << 63;

/// Keys have the order of their numbers.
std::uint64_t ordered_key(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

double value_of_key(std::uint64_t key) {
  return std::bit_cast<double>((key & kSignBit) != 0 ? key & ~kSignBit : ~key);
}

/// An order statistic, with the leading bits of its key that are known so far.
struct Sought {
  double position = 0;  ///< Among the values that have those bits.
  std::uint64_t prefix = 0;
};

/// For each prefix, the copies that have each digit in the bits from `low` up to `high`.
std::vector<double> count_digits(const ValueStream& stream, std::span<const std::uint64_t> prefixes,
                                 int low, int high, Ranks* ranks) {
  const std::uint64_t unknown = high == 64 ? ~0ULL : (1ULL << high) - 1;
  std::vector<double> counts(prefixes.size() * kDigits);
  stream([&](std::span<const double> values, std::span<const double> copies) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::uint64_t key = ordered_key(values[i]);
      const auto found = std::ranges::lower_bound(prefixes, key & ~unknown);
      if (found == prefixes.end() || *found != (key & ~unknown)) continue;
      counts[(found - prefixes.begin()) * kDigits + ((key & unknown) >> low)] += copies[i];
    }
  });
  return added(ranks, std::move(counts));
}

}  // namespace

/// A radix selection of the two values around each quantile.
std::vector<double> exact_quantiles(const ValueStream& stream, std::span<const double> shares,
                                    Ranks* ranks) {
  std::vector<Sought> sought(2 * shares.size());
  std::vector<double> positions;
  for (int high = 64; high > 0; high -= kDigitBits) {
    const int low = std::max(high - kDigitBits, 0);
    std::vector<std::uint64_t> prefixes;
    prefixes.reserve(sought.size());
    for (const Sought& item : sought) prefixes.push_back(item.prefix);
    std::ranges::sort(prefixes);
    prefixes.erase(std::unique(prefixes.begin(), prefixes.end()), prefixes.end());
    const std::vector<double> counts = count_digits(stream, prefixes, low, high, ranks);
    if (positions.empty()) {
      const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
      if (total == 0) return {};
      for (std::size_t k = 0; k < shares.size(); ++k) {
        // R counts from 1, which changes the rounding.
        positions.push_back(1 + std::max(total - 1, 0.0) * shares[k] - 1);
        sought[2 * k].position = std::floor(positions[k]);
        sought[2 * k + 1].position = std::ceil(positions[k]);
      }
    }
    for (Sought& item : sought) {
      const auto own = std::span(counts).subspan(
          (std::ranges::lower_bound(prefixes, item.prefix) - prefixes.begin()) * kDigits, kDigits);
      std::uint64_t last = kDigits - 1;
      while (own[last] == 0) --last;
      std::uint64_t digit = 0;
      while (digit < last && item.position >= own[digit]) item.position -= own[digit++];
      item.prefix |= digit << low;
    }
  }
  std::vector<double> quantiles(shares.size());
  for (std::size_t k = 0; k < shares.size(); ++k) {
    quantiles[k] =
        std::lerp(value_of_key(sought[2 * k].prefix), value_of_key(sought[2 * k + 1].prefix),
                  positions[k] - std::floor(positions[k]));
  }
  return quantiles;
}

}  // namespace talweg
