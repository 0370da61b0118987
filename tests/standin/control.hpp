#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

// The stand-in runs the sources in cuda/ on the CPU, for tests alone. It checks their logic. It
// says nothing of their speed, nor of what nvcc and a real card make of them.
//
// Host code that touches its device memory crashes. Work on any stream but the default one is put
// off until something waits for it, so a missing wait shows.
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
  wrong_entry,    ///< One entry of each float64 Gram matrix is off by a part in 10⁶.
  wrong_gram,     ///< Each Gram matrix is a tenth of what it should be.
  wrong_output,   ///< In one copy to the host, one number is 5% too large.
  wrong_outputs,  ///< Likewise in that copy and every later one.
  no_context,     ///< The card's attributes can be read, but it is too busy to use.
  no_cusolver,
  wrong_factor,  ///< One entry of each Cholesky factor is off by a part in 10⁶.
  tensor_float,  ///< Float32 products keep only ten bits of each factor.
};

/// What the cards say of themselves.
struct Model {
  const char* name = "test stand-in, not a GPU";
  int capability = 90;
  int multiprocessors = 2;  ///< So that small tests reach the code for large problems.
  int megahertz = 100'000;
  int memory_megahertz = 2000;
  int bus_bits = 4096;
  int float64_slowness = 2;
};

/// Also forgets the contexts. A program that cannot call this takes the count from
/// TALWEG_STANDIN_CARDS.
void set_cards(int count, const Model& model = {});
/// A bit for each card on which one has been made.
unsigned contexts();
/// The card whose context is current on this thread, or −1.
int current_card();
void make_current(int card);

void set_order(Order order);

/// The fault strikes after `spared` calls of the kind that it concerns. A program that cannot call
/// this takes the fault's number from TALWEG_STANDIN_FAULT.
void inject(Fault fault, int spared = 0);

/// Allocations fail beyond this many bytes in all. `inject` lifts the limit.
void set_capacity(std::size_t bytes);

/// Allocations, events, streams and handles that have not been freed.
int live_resources();

/// Which number of a copy is made wrong, as a share of the way along it.
void set_wrong_place(double share);

/// Since the program started.
struct Counts {
  std::int64_t bytes_uploaded = 0;
  std::int64_t bytes_downloaded = 0;
  int downloads = 0;
  int allocations = 0;
  int handles = 0;
  int host_waits = 0;  ///< Calls that made the host wait for the device.
  int float32_products = 0;
  int float64_products = 0;
  int factorisations = 0;
  int products_before_uploads = 0;  ///< Those after which another stream was given a copy.
};

Counts counts();

/// The most multiply-adds that any one launch has made since the last call.
std::int64_t take_longest_launch();

}  // namespace standin

// What another library does with its own arrays. Python's tests call these too.
extern "C" {
void* standin_make_stream();
/// Makes the default stream wait for that stream's work so far.
void standin_wait_for(void* stream);
/// The values arrive by work on `stream`.
void* standin_place(const void* values, std::size_t bytes, int card, void* stream);
void standin_read(void* to, const void* from, std::size_t bytes);
void standin_free(void* array);
std::int64_t standin_bytes_downloaded();
void standin_inject(int fault);
}
#pragma GCC visibility pop
