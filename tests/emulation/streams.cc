// Streams and events. Each stream has a thread, which holds every operation back for a while.

#include <cuda_runtime.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "tests/emulation/device_access.h"
#include "tests/emulation/emulation.h"

namespace {

using Clock = std::chrono::steady_clock;

struct Operation {
  std::function<void()> work;
  Clock::time_point due;
};

// What outlives a destroyed stream, for its events.
struct Progress {
  bool urgent = false;
  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::deque<Operation> operations;
  int64_t queued = 0;
  int64_t wanted = 0;
  int64_t done = 0;
  bool closed = false;
  bool failed = false;

  cudaError_t Await(int64_t position) {
    std::unique_lock lock(mutex);
    wanted = std::max(wanted, position);
    changed.notify_all();
    changed.wait(lock, [&] { return done >= position; });
    return failed ? cudaErrorLaunchFailure : cudaSuccess;
  }

  int64_t Queued() {
    const std::scoped_lock lock(mutex);
    return queued;
  }
};

thread_local const Progress* running = nullptr;

void Serve(Progress& stream, int device) {
  cudaSetDevice(device);
  running = &stream;
  std::optional<mqgnn::emulation::DeviceAccess> access;
  std::unique_lock lock(stream.mutex);
  for (;;) {
    stream.changed.wait(lock, [&] { return stream.closed || !stream.operations.empty(); });
    if (stream.operations.empty()) return;
    stream.changed.wait_until(lock, stream.operations.front().due,
                              [&] { return stream.closed || stream.wanted > stream.done; });
    std::function<void()> work = std::move(stream.operations.front().work);
    stream.operations.pop_front();
    lock.unlock();
    bool failed = false;
    if (!access) access.emplace();
    try {
      std::exchange(work, nullptr)();
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "on an emulated stream: %s\n", failure.what());
      failed = true;
    }
    lock.lock();
    if (stream.wanted <= stream.done + 1) access.reset();  // Before anyone who waits goes on.
    stream.failed |= failed;
    ++stream.done;
    stream.changed.notify_all();
  }
}

int64_t Push(Progress& stream, std::function<void()> work) {
  const mqgnn::emulation::Settings settings = mqgnn::emulation::GetSettings();
  const auto delay = std::chrono::duration_cast<Clock::duration>(settings.delay) *
                     (stream.urgent && settings.urgent_streams_rush ? 0 : 1);
  const std::scoped_lock lock(stream.mutex);
  stream.operations.push_back({std::move(work), Clock::now() + delay});
  mqgnn::emulation::NoteQueued(std::ssize(stream.operations));
  if (stream.operations.size() == 1) stream.changed.notify_all();
  return ++stream.queued;
}

std::mutex registry_mutex;
std::map<std::shared_ptr<Progress>, int> devices_of_streams;

int CurrentDevice() {
  int device = 0;
  cudaGetDevice(&device);
  return device;
}

}  // namespace

struct CUstream_st {  // NOLINT(readability-identifier-naming)
  int device = CurrentDevice();
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
  std::jthread thread{Serve, std::ref(*progress), device};
};

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  int device = CurrentDevice();
  std::shared_ptr<Progress> stream;
  int64_t position = 0;
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

void mqgnn::emulation::Enqueue(CUstream_st* stream, std::function<void()> work) {
  if (stream == nullptr) {
    static const auto* const always = new DeviceAccess;
    return void(always), work();
  }
  if (running == stream->progress.get()) return work();
  Push(*stream->progress, std::move(work));
}

cudaError_t cudaDeviceSynchronize() {
  mqgnn::emulation::Add(&mqgnn::emulation::Counts::waits);
  std::unique_lock lock(registry_mutex);
  const auto streams = devices_of_streams;
  lock.unlock();
  for (const auto& [stream, device] : streams) {
    if (device == CurrentDevice()) stream->Await(stream->Queued());
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/, int priority) {
  *stream = new CUstream_st;
  (*stream)->progress->urgent = priority < 0;
  const std::scoped_lock lock(registry_mutex);
  devices_of_streams[(*stream)->progress] = (*stream)->device;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const std::shared_ptr<Progress> progress = stream->progress;
  {
    const std::scoped_lock lock(progress->mutex);
    progress->closed = true;
    progress->changed.notify_all();
  }
  delete stream;
  const std::scoped_lock lock(registry_mutex);
  devices_of_streams.erase(progress);
  return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  *device = stream != nullptr ? stream->device : CurrentDevice();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  mqgnn::emulation::Enqueue(stream, [copy = *event] { copy.stream->Await(copy.position); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream == nullptr) {
    event->stream = std::make_shared<Progress>();
    *event->time = Clock::now();
    return cudaSuccess;
  }
  if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
  event->stream = stream->progress;
  event->position = Push(*stream->progress, [time = event->time] { *time = Clock::now(); });
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const std::scoped_lock lock(event->stream->mutex);
  if (event->stream->failed) return cudaErrorLaunchFailure;
  return event->stream->done >= event->position ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  mqgnn::emulation::Add(&mqgnn::emulation::Counts::waits);
  return event->stream->Await(event->position);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (cudaEvent_t event : {start, end}) {
    if (const cudaError_t status = cudaEventQuery(event)) return status;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}
