#pragma once

#include <string>
#include <vector>

#include "common/graph/mapped_part.h"
#include "common/rpc/codec.h"
#include "common/store/dataset.h"

namespace mqgnn {

// Answers requests from mapped parts. It keeps nothing between requests, and is safe to call from
// many threads.
class RequestHandler {
 public:
  RequestHandler(const Dataset& dataset, const std::vector<int>& parts);

  // The reply's frames, header first. A bad request gets a typed refusal, never an exception.
  Frames Answer(const RequestHeader& request, const Frames& arrays);

 private:
  Frames Arrays(const RequestHeader& request, const Frames& arrays);
  Array<float> WorkOut(Sums sums) const;

  GraphInfo info_;
  ServerDescription description_;
  Array<char> manifest_;
  MappedPart parts_;
};

Frames Refusal(uint64_t id, Status status, const std::string& reason);

}  // namespace mqgnn
