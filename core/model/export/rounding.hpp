#pragma once

#include "core/model/export/program.hpp"

namespace talweg::exporting {

/// The largest errors of a program's result, with its inputs and each operation rounded.
struct RoundingErrors {
  double float64 = 0;
  double float32 = 0;
  double spreadsheet =
      0;             ///< Float64, but with its constants cut to 15 digits, as Excel cuts them.
  Index points = 0;  ///< At which it was tried. None if an input's range is unknown.
};

/// At random points within the inputs' ranges, against extended precision.
RoundingErrors rounding_errors(const Program& program);

}  // namespace talweg::exporting
