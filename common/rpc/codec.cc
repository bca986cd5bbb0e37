#include "common/rpc/codec.h"

#include "proto/rpc.pb.h"

namespace mqgnn {
namespace {

Array<std::byte> Serialize(const google::protobuf::MessageLite& message) {
  Array<std::byte> frame(static_cast<int64_t>(message.ByteSizeLong()));
  message.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(frame.data()));
  return frame;
}

template <class Message>
Message Parse(std::span<const std::byte> frame) {
  Message message;
  if (!message.ParseFromArray(frame.data(), Narrow<int>(frame.size(), "a header's size")) ||
      message.version() == 0) {
    throw InputError("the header is cut short, or is not of this protocol");
  }
  return message;
}

void Require(bool holds) {
  if (!holds) throw InputError("its arrays do not fit the request");
}

void RequireOffsets(const Array<int64_t>& offsets, int64_t count, int64_t total) {
  Require(offsets.size() == count + 1 && offsets[0] == 0 && offsets[count] == total &&
          std::ranges::is_sorted(offsets));
}

void RequireNodes(const Array<NodeId>& nodes, const PartRanges& ranges) {
  Require(std::ranges::all_of(nodes, [&](NodeId node) { return ranges.Contains(node); }));
}

void Encode(const ServerDescription& description, proto::Reply::Server& server) {
  server.set_host(description.host);
  server.set_folder(description.folder);
  for (const int part : description.parts) server.add_parts(part);
  server.set_version(description.version);
  const ServerLoad& load = description.load;
  server.set_uptime_seconds(load.uptime_seconds);
  server.set_connections(load.connections);
  server.set_jobs(load.jobs);
  server.set_open_requests(load.open_requests);
  server.set_answered(load.answered);
  server.set_busy(load.busy);
  server.set_memory_used(load.memory_used);
  server.set_memory(load.memory);
  server.set_draining(load.draining);
  for (const auto& [fingerprint, jobs] : load.datasets) {
    proto::Reply::Dataset& held = *server.add_datasets();
    held.set_fingerprint(fingerprint);
    held.set_jobs(jobs);
  }
}

ServerDescription Decode(const proto::Reply::Server& server) {
  std::vector<HeldDataset> datasets;
  for (const auto& held : server.datasets()) datasets.push_back({held.fingerprint(), held.jobs()});
  return {.host = server.host(),
          .folder = server.folder(),
          .parts = {server.parts().begin(), server.parts().end()},
          .version = server.version(),
          .load = {.uptime_seconds = server.uptime_seconds(),
                   .connections = server.connections(),
                   .jobs = server.jobs(),
                   .open_requests = server.open_requests(),
                   .answered = server.answered(),
                   .busy = server.busy(),
                   .memory_used = server.memory_used(),
                   .memory = server.memory(),
                   .draining = server.draining(),
                   .datasets = datasets}};
}

void Encode(const SampleOptions& options, proto::Request::Sample& sample) {
  sample.set_fanout(options.fanout);
  sample.set_key(options.key.value);
  sample.set_source_degrees(options.source_degrees);
  sample.set_draw(Index(options.draw));
  sample.set_cache_key(options.cached.key.value);
  sample.set_cache_rate(options.cached.rate);
  for (const int fanout : options.by_type) sample.add_fanout_by_type(fanout);
  sample.set_edge_weights(options.edge_weights);
  sample.set_weight_use(Index(options.weight_use));
  sample.set_placed(options.placed);
  sample.set_replace(options.replace);
  sample.set_latest(options.latest);
  for (const std::string& name : options.columns.names) sample.add_columns(name);
  proto::Request::Hidden& hidden = *sample.mutable_hidden();
  hidden.set_key(options.hidden.key.value);
  hidden.set_buckets(options.hidden.buckets);
  for (const int64_t bucket : options.hidden.hidden) hidden.add_hidden(bucket);
  hidden.set_type(options.hidden.types[0]);
  hidden.set_reverse_type(options.hidden.types[1]);
  for (const int type : options.hidden.mirrors) hidden.add_mirror_types(type);
}

SampleOptions Decode(const proto::Request::Sample& sample) {
  const proto::Request::Hidden& hidden = sample.hidden();
  return {.fanout = sample.fanout(),
          .key = {sample.key()},
          .source_degrees = sample.source_degrees(),
          .draw = static_cast<Draw>(sample.draw()),
          .cached = {.key = {sample.cache_key()}, .rate = sample.cache_rate()},
          .by_type = {sample.fanout_by_type().begin(), sample.fanout_by_type().end()},
          .hidden = {.key = {hidden.key()},
                     .buckets = hidden.buckets(),
                     .hidden = {hidden.hidden().begin(), hidden.hidden().end()},
                     .types = {hidden.type(), hidden.reverse_type()},
                     .mirrors = {hidden.mirror_types().begin(), hidden.mirror_types().end()}},
          .edge_weights = sample.edge_weights(),
          .columns = {{sample.columns().begin(), sample.columns().end()}},
          .weight_use = static_cast<WeightUse>(sample.weight_use()),
          .placed = sample.placed(),
          .replace = sample.replace(),
          .latest = sample.latest()};
}

void Encode(const EventOptions& options, proto::Request::Recall& recall) {
  for (const int fanout : options.fanouts) recall.add_fanouts(fanout);
  recall.set_uniform(options.uniform);
  recall.set_key(options.key.value);
  recall.set_window(options.window);
}

EventOptions Decode(const proto::Request::Recall& recall) {
  return {{recall.fanouts().begin(), recall.fanouts().end()},
          recall.uniform(),
          {recall.key()},
          recall.window()};
}

}  // namespace

Array<std::byte> Encode(const RequestHeader& header) {
  proto::Request request;
  request.set_version(header.version);
  request.set_id(header.id);
  request.set_job(header.job);
  request.set_fingerprint(header.fingerprint);
  switch (header.call) {
    case Call::kHello:
      request.mutable_hello();
      break;
    case Call::kProbe:
      request.mutable_probe();
      break;
    case Call::kSample:
      Encode(header.sample, *request.mutable_sample());
      break;
    case Call::kRead:
      request.mutable_read()->set_column(header.column);
      break;
    case Call::kList:
      request.mutable_list()->set_part(header.items.part);
      request.mutable_list()->set_split(Index(header.items.split));
      request.mutable_list()->set_begin(header.items.range.begin);
      request.mutable_list()->set_end(header.items.range.end);
      break;
    case Call::kSum:
      request.mutable_sum()->set_bfloat16(header.wire == Precision::kBfloat16);
      request.mutable_sum()->set_column(header.column);
      break;
    case Call::kFile:
      request.mutable_file()->set_part(header.file.part);
      request.mutable_file()->set_name(header.file.name);
      request.mutable_file()->set_offset(header.file.offset);
      break;
    case Call::kAsk:
      request.mutable_ask();
      break;
    case Call::kRecall:
      Encode(header.recall, *request.mutable_recall());
      break;
    case Call::kUnknown:
      break;
  }
  return Serialize(request);
}

RequestHeader DecodeRequest(std::span<const std::byte> frame) {
  if (std::ssize(frame) > kMaxHeaderBytes) throw InputError("the header is too long");
  const auto request = Parse<proto::Request>(frame);
  RequestHeader header{.version = request.version(),
                       .id = request.id(),
                       .job = request.job(),
                       .fingerprint = request.fingerprint()};
  if (request.has_hello()) header.call = Call::kHello;
  if (request.has_probe()) header.call = Call::kProbe;
  if (request.has_ask()) header.call = Call::kAsk;
  if (request.has_sample() && request.sample().draw() <= Index(Draw::kOneUncached) &&
      request.sample().weight_use() <= Index(WeightUse::kMean)) {
    header.call = Call::kSample;
    header.sample = Decode(request.sample());
  }
  if (request.has_recall()) {
    header.call = Call::kRecall;
    header.recall = Decode(request.recall());
  }
  if (request.has_read()) {
    header.call = Call::kRead;
    header.column = request.read().column();
  }
  if (request.has_sum()) {
    header.call = Call::kSum;
    header.column = request.sum().column();
    header.wire = request.sum().bfloat16() ? Precision::kBfloat16 : Precision::kFloat32;
  }
  if (request.has_file()) {
    header.call = Call::kFile;
    header.file = {request.file().part(), request.file().name(), request.file().offset()};
  }
  if (request.has_list() && request.list().split() < kSplits.size()) {
    header.call = Call::kList;
    header.items = {.part = request.list().part(),
                    .split = kSplits[request.list().split()],
                    .range = {.begin = request.list().begin(), .end = request.list().end()}};
  }
  return header;
}

Array<std::byte> Encode(const ReplyHeader& header) {
  proto::Reply reply;
  reply.set_version(kProtocolVersion);
  reply.set_id(header.id);
  reply.set_status(static_cast<proto::Reply::Status>(header.status));
  reply.set_message(header.message);
  if (!header.server.parts.empty()) Encode(header.server, *reply.mutable_server());
  return Serialize(reply);
}

ReplyHeader DecodeReply(std::span<const std::byte> frame) {
  const auto reply = Parse<proto::Reply>(frame);
  const bool known = proto::Reply::Status_IsValid(reply.status());
  return {.id = reply.id(),
          .status = known ? static_cast<Status>(reply.status()) : Status::kFailed,
          .message = reply.message(),
          .server = Decode(reply.server())};
}

Frames ToFrames(const Neighbors& neighbors) {
  Frames frames = FramesOf(neighbors.ordinals, neighbors.degrees, neighbors.offsets,
                           neighbors.sources, neighbors.source_degrees);
  if (!neighbors.weights.empty()) frames.push_back(neighbors.weights.ShareBytes());
  if (!neighbors.types.empty()) frames.push_back(neighbors.types.ShareBytes());
  if (!neighbors.edge_weights.empty()) frames.push_back(neighbors.edge_weights.ShareBytes());
  if (!neighbors.edge_data.empty()) frames.push_back(neighbors.edge_data.ShareBytes());
  if (!neighbors.weighted_degrees.empty())
    frames.push_back(neighbors.weighted_degrees.ShareBytes());
  if (!neighbors.places.empty()) frames.push_back(neighbors.places.ShareBytes());
  return frames;
}

Frames ToFrames(const Events& events) {
  return FramesOf(events.ordinals, events.offsets, events.runs, events.sources, events.times,
                  events.features);
}

Frames ToFrames(const Rows& rows) { return FramesOf(rows.data, rows.offsets); }

Frames ToFrames(const Items& items) { return FramesOf(items.nodes, items.indices); }

Frames ToFrames(const Sums& sums) { return FramesOf(sums.offsets, sums.nodes, sums.weights); }

Frames ToFrames(const Array<float>& values, Precision wire) {
  if (wire == Precision::kFloat32) return FramesOf(values);
  Array<Bfloat16> halves(values.size());
  std::ranges::transform(values, halves.begin(), [](float value) { return ToBfloat16(value); });
  return FramesOf(halves);
}

EdgeAnswers AnswersFromFrames(const Frames& frames, int64_t count, const PartRanges& ranges) {
  Require(!frames.empty());
  EdgeAnswers out{FromFrame<EdgeAnswer>(frames[0]), TotalBytes(frames)};
  Require(out.answers.size() == count &&
          std::ranges::all_of(out.answers, [&](const EdgeAnswer& each) {
            return each.node == kNoNode ||
                   (ranges.Contains(each.node) && ranges.Contains(NodeId{Index(each.ordinal)}));
          }));
  return out;
}

Sums SumsFromFrames(const Frames& frames) {
  Require(frames.size() >= 3);
  Sums out{.offsets = FromFrame<int64_t>(frames[0]),
           .nodes = FromFrame<NodeId>(frames[1]),
           .weights = FromFrame<float>(frames[2])};
  Require(!out.offsets.empty() && out.weights.size() == out.nodes.size());
  RequireOffsets(out.offsets, out.count(), out.nodes.size());
  return out;
}

Rows ValuesFromFrames(const Frames& frames, int64_t count, Precision wire) {
  Require(!frames.empty() && frames[0].size() == count * (wire == Precision::kFloat32 ? 4 : 2));
  Rows out{.data = FromFrame<std::byte>(frames[0]), .remote_bytes = TotalBytes(frames)};
  if (wire == Precision::kBfloat16) {
    Array<float> values(count);
    std::ranges::transform(out.As<Bfloat16>(), values.begin(),
                           [](Bfloat16 half) { return ToFloat(half); });
    out.data = values.ShareBytes();
  }
  return out;
}

Neighbors NeighborsFromFrames(const Frames& frames, int64_t count, const SampleOptions& options,
                              const PartRanges& ranges) {
  Require(frames.size() >= 5);
  Neighbors out{.ordinals = FromFrame<Ordinal>(frames[0]),
                .degrees = FromFrame<uint32_t>(frames[1]),
                .offsets = FromFrame<int64_t>(frames[2]),
                .sources = FromFrame<NodeId>(frames[3]),
                .source_degrees = FromFrame<uint32_t>(frames[4]),
                .remote_bytes = TotalBytes(frames)};
  Require(out.ordinals.size() == count && out.degrees.size() == count &&
          out.source_degrees.size() == (options.source_degrees ? out.sources.size() : 0));
  size_t next = 5;
  // An array without values is not sent.
  const auto take = [&]<class T>(bool asked, int64_t size, Array<T>& values) {
    if (!asked || size == 0) return;
    Require(next < frames.size());
    values = FromFrame<T>(frames[next++]);
    Require(values.size() == size);
  };
  const int64_t edges = out.sources.size();
  take(!options.plain() && !options.placed, edges, out.weights);
  take(!options.by_type.empty(), edges, out.types);
  take(options.edge_weights, edges, out.edge_weights);
  take(true, edges * options.columns.bytes, out.edge_data);
  take(options.weight_use == WeightUse::kSum, count, out.weighted_degrees);
  take(options.placed, edges, out.places);
  RequireOffsets(out.offsets, count, out.sources.size());
  RequireNodes(out.sources, ranges);
  return out;
}

Events EventsFromFrames(const Frames& frames, int64_t count, const GraphInfo& graph,
                        const PartRanges& ranges) {
  Require(frames.size() >= 6);
  Events out{FromFrame<Ordinal>(frames[0]),
             FromFrame<int64_t>(frames[1]),
             FromFrame<EventRun>(frames[2]),
             FromFrame<NodeId>(frames[3]),
             FromFrame<double>(frames[4]),
             FromFrame<float>(frames[5]),
             TotalBytes(frames)};
  RequireOffsets(out.offsets, count, out.runs.size());
  RequireNodes(out.sources, ranges);
  const int64_t events = out.Starts()[count];
  const auto known = [&](EventRun run) {
    return run.type < std::max<size_t>(graph.edge_types.size(), 1) && run.reversed < 2;
  };
  Require(out.ordinals.size() == count && out.sources.size() == events &&
          out.times.size() == events && std::ranges::all_of(out.runs, known) &&
          out.features.size() == events * graph.edge_feature_width());
  return out;
}

Rows RowsFromFrames(const Frames& frames, int64_t count, const Column& column) {
  Require(frames.size() >= 2);
  Rows out{.data = FromFrame<std::byte>(frames[0]),
           .offsets = FromFrame<int64_t>(frames[1]),
           .remote_bytes = TotalBytes(frames)};
  if (column.ragged) {
    RequireOffsets(out.offsets, count, out.data.size());
  } else {
    Require(out.data.size() == count * column.row_bytes());
  }
  return out;
}

Items ItemsFromFrames(const Frames& frames, int64_t count, const PartRanges& ranges) {
  Require(frames.size() >= 2);
  Items out{.nodes = FromFrame<NodeId>(frames[0]), .indices = FromFrame<int64_t>(frames[1])};
  Require(out.nodes.size() == count && out.indices.size() == count);
  RequireNodes(out.nodes, ranges);
  return out;
}

}  // namespace mqgnn
