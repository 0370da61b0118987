#pragma once

#include <string_view>

namespace talweg {

/// With more than two labels, logistic loss is multinomial.
enum class Loss { squared, huber, logistic, poisson, gamma, tweedie, negative_binomial, quantile };

std::string_view name_of(Loss loss);
/// Throws InputError, listing the names, if there is no such loss.
Loss loss_named(std::string_view name);

}  // namespace talweg
