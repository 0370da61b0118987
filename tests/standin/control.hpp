#pragma once

#include <cstddef>
#include <string>

// The stand-in runs the sources in cuda/ on the CPU, for tests alone. It checks their logic. It
// says nothing of their speed, nor of what nvcc and a real card make of them.
#pragma GCC visibility push(default)
namespace standin {

/// The order in which a block's threads get to run. A missing barrier shows in at least one.
enum class Order { forward, backward, shuffled };

enum class Fault {
  none,
  no_driver,
  old_driver,
  no_gpu,
  out_of_memory,
  failed_launch,
  lost_device,  ///< Every later call fails too.
  wrong_entry,  ///< One entry of each Gram matrix is off by a part in 10⁶.
  wrong_gram,   ///< Each Gram matrix is a tenth of what it should be.
};

void set_order(Order order);

/// The fault strikes after `spared` calls of the kind that it concerns. A program that cannot call
/// this takes the fault's number from TALWEG_STANDIN_FAULT.
void inject(Fault fault, int spared = 0);

/// Allocations fail beyond this many bytes in all. `inject` lifts the limit.
void set_capacity(std::size_t bytes);

/// Allocations, events and handles that have not been freed.
int live_resources();

/// Calls that made the host wait for the device.
int host_waits();

}  // namespace standin
#pragma GCC visibility pop
