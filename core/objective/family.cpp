#include "core/objective/family.hpp"

#include <stdexcept>

namespace talweg {
namespace {

template <class F>
const Family& describe(std::string_view name) {
  static const Family kFamily{F::kTraits, name,         F::admits,  F::link,
                              F::mean,    F::open_side, F::deviance};
  return kFamily;
}

}  // namespace

const Family& family_of(Loss loss) {
#define TALWEG_DESCRIBE(name, Struct, unused) \
  case Loss::name:                            \
    return describe<scalar::Struct>(#name);
  switch (loss) { TALWEG_FAMILIES(TALWEG_DESCRIBE, 0) }
#undef TALWEG_DESCRIBE
  throw std::out_of_range("no such loss");
}

std::string_view name_of(Loss loss) { return family_of(loss).name; }

}  // namespace talweg
