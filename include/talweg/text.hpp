#pragma once

#include "talweg/compare.hpp"
#include "talweg/devices.hpp"
#include "talweg/explore.hpp"
#include "talweg/minimize.hpp"
#include "talweg/tune.hpp"

// Results as the command line prints them.
namespace talweg {

/// For people: aligned tables, with no control character from a user's names.
std::string summary(const Fit& fit);
std::string summary(const Tuning& tuning);
std::string summary(const Comparison& comparison);
std::string summary(const Exploration& exploration);
std::string summary(const Minimum& minimum);
std::string summary(const std::vector<BackendStatus>& backends);

/// For programs: one JSON object, whose numbers read back exactly.
std::string to_json(const Fit& fit);
std::string to_json(const Tuning& tuning);
std::string to_json(const Comparison& comparison);
std::string to_json(const Exploration& exploration);
std::string to_json(const Minimum& minimum);
std::string to_json(const std::vector<BackendStatus>& backends);

}  // namespace talweg
