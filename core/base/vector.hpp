#pragma once

#include <vector>

namespace talweg {

using Vector = std::vector<double>;

}  // namespace talweg
