#pragma once

#include <stdexcept>

namespace talweg {

/// The data or the options cannot be used. The message names the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A backend is unavailable, or failed while it worked.
class BackendError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace talweg
