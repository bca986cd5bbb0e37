#pragma once

#include <cstdint>

namespace mqgnn {

// Where a step's rows came from.
struct Traffic {
  int64_t remote_bytes = 0;
  int64_t remote_rows = 0;  // This and the next two as in FeatureRows.
  int64_t cached_rows = 0;
  int64_t fetched_rows = 0;
  int64_t input_rows = 0;      // Repeats included, as in the next.
  int64_t device_hits = 0;     // Those that a device's caches had.
  int64_t bus_bytes = 0;       // Of the others.
  int64_t loaded_rows = 0;     // Distinct input rows; not counted if they never pass the host.
  int64_t exchanged_rows = 0;  // This and the next came from other ranks.
  int64_t exchanged_bytes = 0;

  Traffic operator+(const Traffic& other) const {
    return {remote_bytes + other.remote_bytes,     remote_rows + other.remote_rows,
            cached_rows + other.cached_rows,       fetched_rows + other.fetched_rows,
            input_rows + other.input_rows,         device_hits + other.device_hits,
            bus_bytes + other.bus_bytes,           loaded_rows + other.loaded_rows,
            exchanged_rows + other.exchanged_rows, exchanged_bytes + other.exchanged_bytes};
  }
};

}  // namespace mqgnn
