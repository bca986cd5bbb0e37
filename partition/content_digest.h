#pragma once

#include <string>
#include <vector>

#include "common/base/checksum.h"
#include "partition/adjacency.h"

namespace mqgnn {

// A digest of all that a job reads of a graph. It takes the data in the order of the input, so it
// depends neither on the parts nor on the sizes of the blocks.
class ContentDigest {
 public:
  ContentDigest(const InputGraph& input, const Adjacency& edges);

  void Add(const ListBlock& block);
  void Add(const Column& column, const RowBlock& block);
  void AddEdgeValues(std::span<const std::byte> values) { rows_.Add(values); }

  std::string Finish(GraphInfo info) const;

 private:
  Checksum nodes_;
  Checksum sources_;
  Checksum types_;
  Checksum weights_;
  Checksum rows_;
  Checksum lengths_;  // Of ragged rows.
};

}  // namespace mqgnn
