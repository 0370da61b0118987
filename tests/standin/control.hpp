#pragma once

#include <cstddef>
#include <cstdint>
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
  lost_device,    ///< Every later call fails too.
  wrong_entry,    ///< One entry of each Gram matrix is off by a part in 10⁶.
  wrong_gram,     ///< Each Gram matrix is a tenth of what it should be.
  wrong_output,   ///< In one copy to the host, one number is 5% too large.
  wrong_outputs,  ///< Likewise in that copy and every later one.
};

void set_order(Order order);

/// The fault strikes after `spared` calls of the kind that it concerns. A program that cannot call
/// this takes the fault's number from TALWEG_STANDIN_FAULT.
void inject(Fault fault, int spared = 0);

/// Allocations fail beyond this many bytes in all. `inject` lifts the limit.
void set_capacity(std::size_t bytes);

/// Allocations, events and handles that have not been freed.
int live_resources();

/// Which number of a copy is made wrong, as a share of the way along it.
void set_wrong_place(double share);

/// Since the program started.
struct Counts {
  std::int64_t bytes_uploaded = 0;
  int downloads = 0;
  int allocations = 0;
  int handles = 0;
  int host_waits = 0;  ///< Calls that made the host wait for the device.
};

Counts counts();

}  // namespace standin
#pragma GCC visibility pop
