#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace talweg {

/// The options that the library's messages name. Each front end spells them in its own way.
// clang-format off
#define TALWEG_OPTIONS(X)                                                                        \
  X(bounds) X(nonnegative) X(penalty_factor) X(quantile) \
  X(at) X(backend) X(bootstrap) X(by) X(checkpoint) X(cluster) X(counts) X(decimal) X(degree)    \
  X(delimiter) X(device) X(drop_outliers) X(encoding) X(errors) X(event) X(fast_forward) X(fold_column)   \
  X(folds) X(formula) X(gradient) X(header) X(holdout) X(huber_delta) X(ignore) X(interval)      \
  X(l1_ratio) X(lambda) X(level) X(loss) X(memory) X(method) X(missing) X(no_header)             \
  X(not_missing) X(original_units) X(p) X(rows) X(skip) X(start) X(step) X(steps) X(stop_change) \
  X(stop_gradient) X(target) X(threads) X(threshold) X(tol) X(weights) X(power) X(theta)
// clang-format on

enum class Option {
#define TALWEG_ENUMERATOR(name) name,
  TALWEG_OPTIONS(TALWEG_ENUMERATOR)
#undef TALWEG_ENUMERATOR
};

/// Takes an option's name, with underscores, and its value, which may be empty.
using OptionSpeller = std::string (*)(std::string_view name, std::string_view value);

/// For the whole process. Until it is called, options are spelt as on a command line.
void set_option_speller(OptionSpeller speller);

/// The option as the user would type it, with a value if one is given.
std::string spelt(Option option, std::string_view value = {});

/// With a backslash before each comma, so that it is one item of a list.
std::string list_item(std::string_view text);

/// Quoted, if need be, so that a POSIX shell reads it back as one word.
std::string shell_word(std::string_view word);

}  // namespace talweg

template <>
struct fmt::formatter<talweg::Option> : fmt::formatter<std::string> {
  auto format(talweg::Option option, format_context& context) const {
    return formatter<std::string>::format(talweg::spelt(option), context);
  }
};
