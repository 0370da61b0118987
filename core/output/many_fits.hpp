#pragma once

#include "core/model/sealed_json.hpp"
#include "talweg/many_fits.hpp"

// What is printed for groups, several targets and resamples.
namespace talweg {

/// Adds their keys to a fit's JSON. With groups or targets, its lists get a row for each.
void add_many_fits_json(const Fit& fit, Json& json);

/// The first members' coefficients, how each term's vary over all of them, and how they were
/// fitted.
std::string set_text(const Fit& fit);

/// Follows the coefficients of one fit. It is empty without resamples.
std::string bootstrap_text(const Fit& fit);

}  // namespace talweg
