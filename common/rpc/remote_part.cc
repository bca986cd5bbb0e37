#include "common/rpc/remote_part.h"

namespace mqgnn {

template <class Decode>
auto RemotePart::Request(RequestHeader header, Frames arrays, Decode decode) {
  header.fingerprint = fingerprint_;
  std::future<Reply> reply = channel_->Call(replicas_, std::move(header), std::move(arrays));
  return std::async(std::launch::deferred, [this, reply = std::move(reply),
                                            decode = std::move(decode)]() mutable {
    const Frames frames = reply.get().arrays;
    try {
      return decode(frames);
    } catch (const InputError& error) {
      throw Error("{} sent a malformed reply: {}", channel_->NameOf(*replicas_), error.what());
    }
  });
}

std::future<Neighbors> RemotePart::Sample(std::span<const NodeId> nodes,
                                          const SampleOptions& options) {
  Frames arrays = FramesOf(Array<NodeId>::CopyOf(nodes));
  if (options.occasions) arrays.push_back(options.occasions->ShareBytes());
  return Request({.call = Call::kSample, .sample = options}, std::move(arrays),
                 [this, count = std::ssize(nodes), options](const Frames& frames) {
                   return NeighborsFromFrames(frames, count, options, ranges_);
                 });
}

std::future<Rows> RemotePart::Read(std::span<const NodeId> nodes, const Column& column) {
  return Request({.call = Call::kRead, .column = column.name},
                 FramesOf(Array<NodeId>::CopyOf(nodes)),
                 [count = std::ssize(nodes), &column](const Frames& frames) {
                   return RowsFromFrames(frames, count, column);
                 });
}

std::future<Rows> RemotePart::Sum(const Sums& sums, const Column& column, Precision wire) {
  return Request({.call = Call::kSum, .column = column.name, .wire = wire}, ToFrames(sums),
                 [count = sums.count() * column.width, wire](const Frames& frames) {
                   return ValuesFromFrames(frames, count, wire);
                 });
}

std::future<Items> RemotePart::List(const ItemRange& items) {
  return Request({.call = Call::kList, .items = items}, {},
                 [this, count = items.range.size()](const Frames& frames) {
                   return ItemsFromFrames(frames, count, ranges_);
                 });
}

std::future<EdgeAnswers> RemotePart::Ask(std::span<const EdgeQuery> queries) {
  return Request({.call = Call::kAsk}, FramesOf(Array<EdgeQuery>::CopyOf(queries)),
                 [this, count = std::ssize(queries)](const Frames& frames) {
                   return AnswersFromFrames(frames, count, ranges_);
                 });
}

std::future<Events> RemotePart::Recall(std::span<const EventQuery> queries,
                                       const EventOptions& options) {
  return Request({.call = Call::kRecall, .recall = options},
                 FramesOf(Array<EventQuery>::CopyOf(queries)),
                 [this, count = std::ssize(queries)](const Frames& frames) {
                   return EventsFromFrames(frames, count, edges_, ranges_);
                 });
}

std::future<Array<std::byte>> RemotePart::ReadFile(const FilePiece& piece) {
  return Request({.call = Call::kFile, .file = piece}, {}, [](const Frames& frames) {
    if (frames.empty()) throw InputError("it has no bytes");
    return frames[0].ShareBytes();
  });
}

}  // namespace mqgnn
