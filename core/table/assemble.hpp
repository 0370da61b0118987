#pragma once

#include <span>

#include "core/table/layout.hpp"

namespace talweg {

/// Whole records of one file.
struct Body {
  const Layout* layout;
  std::string_view text;
  Index first_line;
};

enum class Rows {
  data,  ///< Without empty rows and totals.
  all,
};

/// Parses the bodies, which have the same columns, into one table, on several threads.
Table assemble(std::span<const Body> bodies, std::span<const ColumnUse> uses, const ReadOptions& options, Rows wanted);

}  // namespace talweg
