#pragma once

#include "python/conversions.hpp"

namespace talweg::python {

/// What _cuda.py calls.
void bind_device_arrays(nb::module_& module);

}  // namespace talweg::python
