#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <string>

#include "tests/standin/control.hpp"

// What the stand-in's parts share.
namespace standin {

/// Held through each call, since there is one pretend device.
std::recursive_mutex& device_mutex();

/// True if `fault` is injected and its spared calls are used up.
bool strikes(Fault fault);

/// The error that every call gives once the device is lost.
cudaError_t sticky_error();

/// Makes cudaGetErrorString give `problem`, and returns the error for it.
cudaError_t misuse(const std::string& problem);

bool in_device_memory(const void* start, std::size_t bytes);
void count_resource(int change);
void count_handle();

/// Runs a block's threads as fibers. Returns what went wrong, or nothing.
std::string run_block(unsigned threads, Order order, const std::function<void()>& thread);

}  // namespace standin
