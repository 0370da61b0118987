// Streams and events. Work is done as late as CUDA would be allowed to do it.
#include <algorithm>
#include <deque>
#include <list>
#include <memory>

#include "tests/standin/device.hpp"

namespace standin {
namespace {

/// Steps in order, of which the first few have been taken.
class Steps {
 public:
  void add(std::function<cudaError_t()> step) { left_.push_back(std::move(step)); }
  std::size_t size() const { return taken_ + left_.size(); }

  cudaError_t take_up_to(std::size_t count) {
    cudaError_t status = cudaSuccess;
    while (taken_ < count) {
      const std::function<cudaError_t()> step = std::move(left_.front());
      left_.pop_front();
      ++taken_;
      status = std::max(status, step());
    }
    return status;
  }

 private:
  std::deque<std::function<cudaError_t()>> left_;
  std::size_t taken_ = 0;
};

struct Queue {
  Steps work;
  Steps confirmations;
};

/// A stream's work at some moment.
struct Mark {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::size_t work = queue->work.size();
  std::size_t confirmations = queue->confirmations.size();

  cudaError_t reach() const { return queue->work.take_up_to(work); }

  cudaError_t confirm() const {
    const cudaError_t status = reach();
    return std::max({status, queue->confirmations.take_up_to(confirmations), sticky_error()});
  }
};

}  // namespace
}  // namespace standin

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
struct CUstream_st {
  std::shared_ptr<standin::Queue> queue = std::make_shared<standin::Queue>();
};

struct CUevent_st {
  standin::Mark mark;
  int card;
};
// NOLINTEND(readability-identifier-naming)

namespace standin {
namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it only allocates.
std::list<CUstream_st> streams(1);  // The default one is first.

Mark mark_of(cudaStream_t stream) {
  return {(stream == nullptr ? streams.front() : *stream).queue};
}

cudaError_t make_wait(cudaStream_t stream, const Mark& mark) {
  return enqueue(stream, [=] { return mark.reach(); }, [=] { return mark.confirm(); });
}

cudaError_t wait_on_host(const Mark& mark) {
  enter_card();
  ++device.counts.host_waits;
  return mark.confirm();
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, const std::function<cudaError_t()>& work,
                    std::function<cudaError_t()> confirm) {
  Queue& queue = *mark_of(stream).queue;
  if (confirm) queue.confirmations.add(std::move(confirm));
  if (stream == nullptr) return work();
  queue.work.add(work);
  return sticky_error();
}

cudaError_t finish_all() {
  cudaError_t status = cudaSuccess;
  for (CUstream_st& stream : streams) status = std::max(status, mark_of(&stream).confirm());
  return status;
}

}  // namespace standin

using namespace standin;

void* standin_make_stream() {
  const Lock lock;
  return &streams.emplace_back();
}

void standin_wait_for(void* stream) {
  const Lock lock;
  make_wait(nullptr, mark_of(static_cast<cudaStream_t>(stream)));
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock lock;
  enter_card();
  if (flags != cudaStreamNonBlocking) return misuse("a stream would wait for the default one");
  *stream = &streams.emplace_back();
  ++device.resources;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock lock;
  const cudaError_t status = wait_on_host(mark_of(stream));
  streams.remove_if([&](const CUstream_st& each) { return &each == stream; });
  --device.resources;
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Lock lock;
  return wait_on_host(mark_of(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const Lock lock;
  enter_card();
  return make_wait(stream, event->mark);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  const Lock lock;
  *event = new CUevent_st{{}, enter_card()};
  ++device.resources;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock;
  enter_card();
  delete event;
  --device.resources;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock;
  if (event->card != enter_card()) return misuse("an event is recorded on another card");
  event->mark = mark_of(stream);
  return sticky_error();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Lock lock;
  return wait_on_host(event->mark);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
