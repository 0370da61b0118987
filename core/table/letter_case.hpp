#pragma once

#include <span>
#include <string>

namespace talweg {

/// Whether a column's different texts are words, whose case is an accident (Dale, dale), and not
/// codes, whose case has a meaning (AA, Aa, aa; mW, MW). In doubt they are codes.
bool are_words(std::span<const std::string> texts);

}  // namespace talweg
