#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/graph/mapped_part.h"
#include "common/rpc/codec.h"
#include "common/store/dataset.h"

namespace mqgnn {

struct Answer {
  Status status = Status::kOk;
  Frames frames;  // Header first.
};

Answer Refusal(uint64_t id, Status status, const std::string& reason);

// Answers requests from mapped parts. It keeps nothing between requests, and is safe to call from
// many threads.
class RequestHandler {
 public:
  RequestHandler(const Dataset& dataset, const std::vector<int>& parts);
  RequestHandler(const RequestHandler&) = delete;
  RequestHandler& operator=(const RequestHandler&) = delete;
  virtual ~RequestHandler() = default;

  const ServerDescription& description() const { return description_; }
  const GraphInfo& info() const { return info_; }
  const std::string& fingerprint() const { return info_.fingerprint; }

  // The answer to Hello.
  Answer Greet(uint64_t id, const ServerLoad& load) const;

  // At least the memory that Handle will take, with its answer. Nothing for a bad request.
  int64_t Cost(const RequestHeader& request, const Frames& arrays) const noexcept;

  // A bad request gets a typed refusal, never an exception.
  virtual Answer Handle(const RequestHeader& request, const Frames& arrays);

 private:
  int64_t CostOfRecall(const Frames& arrays, const EventOptions& options) const;
  int64_t CostOfSample(const Frames& arrays, const SampleOptions& options) const;
  Frames Arrays(const RequestHeader& request, const Frames& arrays);
  Array<float> WorkOut(Sums sums, const Column& column) const;
  Array<std::byte> ReadPiece(const FilePiece& piece) const;

  GraphInfo info_;
  ServerDescription description_;
  Array<char> manifest_;
  MappedPart parts_;
  std::map<std::pair<int, std::string>, WatchedFile> files_;  // By part and name, for copies.
};

}  // namespace mqgnn
