#pragma once

#include "talweg/backend/backend.hpp"

namespace talweg {

/// The backend's own estimates, corrected by what `measure_devices` has saved for such hardware.
Throughput known_rates(const Backend& backend);

}  // namespace talweg
