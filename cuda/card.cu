#include "cuda/card.cuh"

#include <utility>

namespace talweg::gpu {

Stage::~Stage() {
  if (sent_ != nullptr) cudaEventDestroy(sent_);
  if (memory_ == nullptr) return;
  cudaStreamSynchronize(nullptr);  // After a fault, a copy may still be reading the memory.
  cudaFreeHost(memory_);
}

unsigned char* Stage::acquire(Index bytes) {
  if (sent_ == nullptr)
    check(cudaEventCreateWithFlags(&sent_, cudaEventDisableTiming), "making an event");
  check(cudaEventSynchronize(sent_), "copying to the GPU");  // At once, if it was never recorded.
  if (bytes > bytes_) {
    bytes_ = 0;
    if (memory_ != nullptr) cudaFreeHost(std::exchange(memory_, nullptr));
    check(cudaMallocHost(&memory_, bytes), "allocating pinned memory");
    bytes_ = bytes;
  }
  return static_cast<unsigned char*>(memory_);
}

void Stage::release() const { check(cudaEventRecord(sent_), "recording an event"); }

void Card::send(void* to, const void* from, Index bytes) {
  if (bytes == 0) return;
  check(cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice), "copying to the GPU");
  usage.bytes_uploaded += bytes;
}

void Card::send_staged(void* to, const void* from, Index bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice), "copying to the GPU");
  usage.bytes_uploaded += bytes;
}

const Term* Card::terms_of(const Basis& basis) {
  if (basis.terms != terms_) {
    terms_.clear();
    upload(basis.terms, device_terms_);
    terms_ = basis.terms;
  }
  return device_terms_.hold<Term>(basis.size());
}

}  // namespace talweg::gpu
