#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "python/binding/arrays.h"
#include "python/binding/watched_world.h"

// The parts of mqgnn._core. python/mqgnn/_core.pyi describes each name.
namespace mqgnn {

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// How Python holds an object that our threads share. With nanobind's own shared pointers, the last
// of them to let go would need the GIL.
template <class T>
struct Held {
  T* operator->() const { return shared.get(); }

  std::shared_ptr<T> shared;
};

// The ranks of this process's job. Throws unless it has been joined.
WatchedWorld& World();
double WorldTimeout();

void BindWorld(nb::module_& module);
void BindGraph(nb::module_& module);
void BindExamples(nb::module_& module);
void BindBatches(nb::module_& module);
void BindPlaced(nb::module_& module);
void BindResults(nb::module_& module);
void BindLayers(nb::module_& module);
void BindGpu(nb::module_& module);
void BindSharing(nb::module_& module);
void BindRun(nb::module_& module);

}  // namespace mqgnn
