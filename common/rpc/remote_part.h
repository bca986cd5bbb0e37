#pragma once

#include <memory>
#include <string>

#include "common/graph/part.h"
#include "common/rpc/channel.h"

namespace mqgnn {

// The parts that one graph server holds, or its replicas. Requests leave at once; a reply is
// checked and decoded by the thread that reads its future. Every request names the dataset, so a
// server that comes back with another one is refused.
class RemotePart : public Part {
 public:
  RemotePart(const GraphInfo& info, std::shared_ptr<Channel> channel, Replicas replicas)
      : fingerprint_(info.fingerprint),
        edges_{.edge_types = info.edge_types, .edge_columns = info.edge_columns},
        ranges_(info),
        channel_(std::move(channel)),
        replicas_(std::make_shared<Replicas>(std::move(replicas))) {}

  std::future<Neighbors> Sample(std::span<const NodeId> nodes,
                                const SampleOptions& options) override;
  std::future<Rows> Read(std::span<const NodeId> nodes, const Column& column) override;
  std::future<Items> List(const ItemRange& items) override;
  std::future<EdgeAnswers> Ask(std::span<const EdgeQuery> queries) override;
  std::future<Events> Recall(std::span<const EventQuery> queries,
                             const EventOptions& options) override;
  std::future<Rows> Sum(const Sums& sums, const Column& column, Precision wire) override;

  // Up to kFilePieceBytes of one of a part's files; fewer only at its end.
  std::future<Array<std::byte>> ReadFile(const FilePiece& piece);

 private:
  template <class Decode>
  auto Request(RequestHeader header, Frames arrays, Decode decode);

  std::string fingerprint_;
  GraphInfo edges_;  // Just the types and columns of those.
  PartRanges ranges_;
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<const Replicas> replicas_;
};

}  // namespace mqgnn
