#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <string>

#include "tests/standin/control.hpp"

// What the stand-in's parts share.
namespace standin {

/// Held through each call, since there is one pretend device.
class Lock {
 public:
  Lock();

 private:
  std::lock_guard<std::recursive_mutex> guard_;
};

struct Device {
  Order order = Order::forward;
  Fault fault = Fault::none;
  int spared = 0;
  bool lost = false;
  std::size_t capacity = 0;
  int resources = 0;
  int products_since_upload = 0;
  Counts counts;
};

extern Device device;

/// True if `fault` is injected and its spared calls are used up.
bool strikes(Fault fault);

/// The error that every call gives once the device is lost.
cudaError_t sticky_error();

/// Makes cudaGetErrorString give `problem`, and returns the error for it.
cudaError_t misuse(const std::string& problem);

/// The current card. As CUDA does, it makes a context on card 0 if none is current.
int enter_card();

/// On the current card.
bool in_device_memory(const void* start, std::size_t bytes);
/// It is mapped, but is not the current card's memory.
bool is_foreign_address(std::uintptr_t word);

/// Does the work at once on the default stream, and on any other when something waits for it.
/// `confirm` is called once the host knows that it is done.
cudaError_t enqueue(cudaStream_t stream, const std::function<cudaError_t()>& work,
                    std::function<cudaError_t()> confirm = {});
/// Waits for every stream.
cudaError_t finish_all();

/// Runs a block's threads as fibers. Returns what went wrong, or nothing.
std::string run_block(unsigned threads, Order order, const std::function<void()>& thread);

}  // namespace standin
