#pragma once

#include <string_view>

namespace talweg {

enum class Loss { squared, huber, logistic, poisson };

std::string_view name_of(Loss loss);

}  // namespace talweg
