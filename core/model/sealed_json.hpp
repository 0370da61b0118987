#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "talweg/options.hpp"

// What model files and checkpoints share: JSON with a kind, a format version and a checksum.
namespace talweg {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T>
std::optional<T> optional_of(const Json& value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

std::string sealed(std::string_view kind, const Json& contents);

/// Throws InputError, with the `name`, for text that is damaged, newer or of another kind.
Json unsealed(std::string_view kind, std::string_view text, const std::string& name);

/// Penalty factors and bounds, with null for an open end.
Json limits_to_json(const FitOptions& options);

/// The options that decide a result.
Json options_to_json(const FitOptions& options);
FitOptions options_from_json(const Json& json);

}  // namespace talweg
