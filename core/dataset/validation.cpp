#include "core/dataset/validation.hpp"

#include <fmt/format.h>

#include "core/base/visit_entries.hpp"
#include "core/objective/family.hpp"
#include "talweg/error.hpp"

namespace talweg {

bool needs_no_census(const Design& design, Loss loss) {
  return !design.stream && design.rows.weights.empty() && design.rows.offsets.empty() &&
         family_of(loss).targets == Targets::numbers;
}

void require_valid_rows(const Design& design, const LossFunction& loss) {
  const Family& family = family_of(loss.kind);
  const std::string range = loss.labels == 0
                                ? family.range
                                : fmt::format("a label's number, from 0 to {}", loss.labels - 1);
  Index number = 0;
  design.for_each_block([&](const RowBlock& block) {
    for (Index row = 0; row < block.columns.rows; ++row) {
      ++number;
      const double weight = block.weight(row);
      if (!(weight >= 0) || std::isinf(weight)) {
        throw InputError(fmt::format("the weight of row {} is {}, but it must be finite, 0 or more",
                                     number, weight));
      }
      if (weight > 0 && !family.admits(block.target[row], loss)) {
        throw InputError(fmt::format("row {} of the target is {}, but for {} loss it must be {}",
                                     number, block.target[row], family.name, range));
      }
      if (!block.offsets.empty() && !std::isfinite(block.offsets[row]))
        throw InputError(fmt::format("the offset of row {} is not finite", number));
    }
  });
}

void require_finite(const Design& design) {
  if (design.stream) return;  // A table's values were checked as they were read.
  Index first = 1;
  design.for_each_block([&](const RowBlock& rows) {
    visit_stored_entries(rows.columns, [&](Index row, Index column, double value) {
      if (!std::isfinite(value)) {
        throw InputError(fmt::format("row {} of column {} is {}, but every value must be finite",
                                     first + row, design.column_names[column], value));
      }
    });
    for (Index row = 0; row < std::ssize(rows.target); ++row) {
      if (!std::isfinite(rows.target[row])) {
        throw InputError(fmt::format("row {} of the target is {}, but every value must be finite",
                                     first + row, rows.target[row]));
      }
    }
    first += rows.columns.rows;
  });
}

}  // namespace talweg
