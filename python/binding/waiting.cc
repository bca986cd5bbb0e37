#include "python/binding/waiting.h"

#include <nanobind/nanobind.h>

namespace mqgnn {
namespace {

// Such a thread may outlive the interpreter, and so never takes the GIL.
thread_local bool aside = false;

}  // namespace

void CheckSignals() {
  if (aside) return;
  const nanobind::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

void RunAside(std::packaged_task<void()> work) {
  const nanobind::gil_scoped_release released;
  const std::future<void> done = work.get_future();
  std::thread([task = std::move(work)]() mutable {
    aside = true;
    task();
  }).detach();
  while (done.wait_for(kBetweenSignalChecks) == std::future_status::timeout) CheckSignals();
}

}  // namespace mqgnn
