#include "core/table/totals.hpp"

#include <cmath>

namespace talweg {
namespace {

struct Sum {
  double value = 0;
  double bulk = 0;
  Index rows = 0;

  void add(double number) {
    if (std::isnan(number)) return;
    value += number;
    bulk += std::abs(number);
    ++rows;
  }

  /// A sheet adds up digits that it does not save, so a total may be a little off.
  bool matches(double total) const { return rows > 1 && std::abs(total - value) <= 2e-3 * bulk; }
};

}  // namespace

std::vector<Index> rows_of_totals(std::span<const Index> labelled, std::span<const NumberAt> columns, Index rows) {
  std::vector<int> matching(labelled.size());
  std::vector<int> filled(labelled.size());
  for (const NumberAt& number_at : columns) {
    Sum all;
    std::vector<Sum> sections(1);
    for (Index row = 0; row < rows; ++row) {
      if (sections.size() <= labelled.size() && row == labelled[sections.size() - 1]) {
        sections.emplace_back();
        continue;
      }
      const double number = number_at(row);
      all.add(number);
      sections.back().add(number);
    }
    for (std::size_t k = 0; k < labelled.size(); ++k) {
      const double total = number_at(labelled[k]);
      if (std::isnan(total) || all.bulk == 0) continue;
      ++filled[k];
      matching[k] += all.matches(total) || sections[k].matches(total) || sections[k + 1].matches(total) ? 1 : 0;
    }
  }
  std::vector<Index> totals;
  for (std::size_t k = 0; k < labelled.size(); ++k) {
    // Some columns of such a row hold averages. A row with no number at all is no data either.
    if (2 * matching[k] >= filled[k]) totals.push_back(labelled[k]);
  }
  return totals;
}

}  // namespace talweg
