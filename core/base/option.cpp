#include "core/base/option.hpp"

#include <algorithm>
#include <array>
#include <atomic>

namespace talweg {
namespace {

std::string as_flag(std::string_view name, std::string_view value) {
  std::string flag = "--" + std::string(name);
  std::ranges::replace(flag, '_', '-');
  return value.empty() ? flag : fmt::format("{} {}", flag, value);
}

std::atomic<OptionSpeller> current_speller = as_flag;

}  // namespace

void set_option_speller(OptionSpeller speller) { current_speller = speller; }

std::string spelt(Option option, std::string_view value) {
#define TALWEG_NAME(name) #name,
  static constexpr std::array kNames{TALWEG_OPTIONS(TALWEG_NAME)};
#undef TALWEG_NAME
  return current_speller.load()(kNames.at(static_cast<std::size_t>(option)), value);
}

}  // namespace talweg
