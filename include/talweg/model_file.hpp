#pragma once

#include "talweg/fit.hpp"

namespace talweg {

/// A model file's text: JSON that holds the model, and the fit's options and results.
/// Throws InputError for a fit with no usable answer.
std::string model_text(const Fit& fit);

/// Throws InputError, with the `name`, for text that is damaged or from a newer format.
Fit parse_model(std::string_view text, const std::string& name);

/// Any older file stays whole unless all of the new one was written.
void save_model(const Fit& fit, const std::string& path);
Fit load_model(const std::string& path);

}  // namespace talweg
