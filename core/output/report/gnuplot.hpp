#pragma once

#include <optional>
#include <string>

namespace talweg::report {

constexpr const char* kNoGnuplot =
    "plots need gnuplot, which is not on the PATH; get it with `apt install gnuplot-nox` or "
    "`conda install gnuplot`";

/// What gnuplot prints for a script, or none if it is not on the PATH. Throws InputError if it
/// fails.
std::optional<std::string> run_gnuplot(const std::string& script);

inline bool has_gnuplot() { return run_gnuplot("").has_value(); }

}  // namespace talweg::report
