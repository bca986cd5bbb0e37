#pragma once

#include <cstdint>

#include "common/base/ids.h"

namespace mqgnn {

inline constexpr NodeId kNoNode{-1};

// A question about one in-edge of a node. It carries its own random bits, so two walks that meet at
// a node go on independently. This struct and the next go on the wire as they are.
struct EdgeQuery {
  enum class Kind : uint32_t {  // NOLINT(performance-enum-size)
    kSelf = 0,                  // The node itself, in place of a source.
    kAt = 1,                    // The source of edge number `value`.
    kUniform = 2,               // This and the next draw an edge with the bits in `value`.
    kByWeight = 3,              // Never one whose weight is 0 or less.
    kFind = 4,                  // The source whose ordinal is `value`.
  };

  NodeId node{};
  uint64_t value = 0;
  int32_t type = -1;  // Of the edges that count; all if it is negative.
  Kind kind = Kind::kSelf;
};

struct EdgeAnswer {
  NodeId node = kNoNode;  // If there is no such edge, so are the next two empty.
  Ordinal ordinal{};
  uint32_t degree = 0;
  uint32_t edges = 0;  // How many of the asked node's edges count.
};

}  // namespace mqgnn
