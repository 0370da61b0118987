#pragma once

#include <string>

namespace talweg::report {

/// Throws InputError, with how to get it, if gnuplot is not on the PATH.
void require_gnuplot();

/// What gnuplot prints for a script. Throws InputError if it fails.
std::string run_gnuplot(const std::string& script);

}  // namespace talweg::report
