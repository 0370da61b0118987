#pragma once

#include <string>

#pragma GCC visibility push(default)
namespace standin {

enum class Flaw {
  none,
  missing_barrier,
  divergent_barrier,
  divergent_shuffle,
  host_pointer,
  wrong_direction,
  reused_buffer,
  missing_wait,  ///< For a copy on another stream.
};

/// Passes values round a block, with one flaw, to show that the stand-in finds it. Returns the
/// error that it gave, or "wrong answer", or nothing.
std::string run_flawed(Flaw flaw);

}  // namespace standin
#pragma GCC visibility pop
