#include "graph_server/request_handler.h"

#include "common/base/host.h"
#include "common/base/parallel.h"
#include "common/base/program.h"
#include "common/graph/node_types.h"
#include "common/kernels/sparse_matrix.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

// For each node that is named: its place, a copy of its id, and its share of the answer's indices.
constexpr int64_t kBytesPerNode = 56;
constexpr int64_t kBytesPerEdge = 12;
constexpr int64_t kBytesPerWeightAndType = 6;
constexpr int64_t kBytesPerEdgeOfOneNode = 48;  // A node's edges are all chosen before any is read.
constexpr int64_t kRoughCost = int64_t{16} << 20;  // Up to this, a bound will do.

Array<NodeId> NodesOf(const Frames& arrays) {
  if (arrays.empty()) throw InputError("the request has no array of nodes");
  return FromFrame<NodeId>(arrays[0]);
}

Array<EventQuery> EventQueriesOf(const Frames& arrays) {
  if (arrays.empty()) throw InputError("the request has no array of queries");
  return FromFrame<EventQuery>(arrays[0]);
}

// A request's header only names its columns, and has no occasions.
SampleOptions Completed(const GraphInfo& info, SampleOptions options, const Frames& arrays) {
  if (options.placed && arrays.size() > 1)
    options.occasions = std::make_shared<Array<Occasion>>(FromFrame<Occasion>(arrays[1]));
  const std::vector<std::string> names = std::move(options.columns.names);
  options.columns = EdgeColumnList::Of(info, {names.begin(), names.end()});
  if (options.columns.names != names) throw InputError("the edges have no such column");
  return options;
}

int64_t CountIds(const Frames& arrays, size_t frame) {
  return frame < arrays.size() ? arrays[frame].size() / int64_t{sizeof(NodeId)} : 0;
}

// Accumulates in 32 bits, and widens one row at a time.
Array<float> SumFloat16(const Sums& sums, std::span<const float* const> rows, int64_t width) {
  Array<float> values(sums.count() * width, 0);
  Array<float> row(width);
  for (int64_t sum = 0; sum < sums.count(); ++sum) {
    for (int64_t term = sums.offsets[sum]; term < sums.offsets[sum + 1]; ++term) {
      WidenFinite(std::span(reinterpret_cast<const Float16*>(rows[term]), width), row.data());
      for (int64_t i = 0; i < width; ++i) values[sum * width + i] += sums.weights[term] * row[i];
    }
  }
  return values;
}

}  // namespace

Answer Refusal(uint64_t id, Status status, const std::string& reason) {
  return {status, FramesOf(Encode(ReplyHeader{.id = id, .status = status, .message = reason}))};
}

RequestHandler::RequestHandler(const Dataset& dataset, const std::vector<int>& parts)
    : info_(dataset.info()),
      description_{.host = HostName(),
                   .folder = dataset.Location().string(),
                   .parts = parts,
                   .version = VersionText()},
      manifest_(Array<char>::CopyOf(EncodeManifest(info_))),
      parts_(info_, dataset.Map(parts), kMaxReplyBytes) {
  for (const int part : parts) {
    for (const auto& [name, checksum] : info_.parts[part].checksums)
      files_.emplace(std::pair(part, name), dataset.MapFile(part, name));
  }
}

Answer RequestHandler::Greet(uint64_t id, const ServerLoad& load) const {
  ReplyHeader header{.id = id, .server = description_};
  header.server.load = load;
  return {.frames = FramesOf(Encode(header), manifest_)};
}

int64_t RequestHandler::CostOfSample(const Frames& arrays, const SampleOptions& options) const {
  const int64_t nodes = CountIds(arrays, 0);
  const auto cost = [&](int64_t edges, int64_t most) {
    const int64_t per_edge = kBytesPerEdge + (options.plain() ? 0 : kBytesPerWeightAndType) +
                             (options.edge_weights ? 4 : 0) + options.columns.bytes;
    return nodes * kBytesPerNode + edges * per_edge + most * kBytesPerEdgeOfOneNode;
  };
  const int fanout = options.fanout;
  if (options.plain() && fanout >= 0 && cost(nodes * fanout, fanout) <= kRoughCost) {
    return cost(nodes * fanout, fanout);
  }
  const MappedPart::EdgeCount count = parts_.CountEdges(NodesOf(arrays), options);
  return cost(count.total, count.most);
}

int64_t RequestHandler::CostOfRecall(const Frames& arrays, const EventOptions& options) const {
  const Array<EventQuery> queries = EventQueriesOf(arrays);
  Array<NodeId> nodes(queries.size());
  std::ranges::transform(queries, nodes.begin(), &EventQuery::node);
  const auto types = static_cast<int>(std::max<size_t>(info_.edge_types.size(), 1));
  const auto at_most = [&](int64_t most) {
    return parts_.CountEdges(nodes, {.fanout = most > INT32_MAX ? -1 : static_cast<int>(most)})
        .total;
  };
  return (nodes.size() + 2 * at_most(2L * types)) * kBytesPerNode +
         at_most(options.MostEvents(info_)) * (24 + 4 * info_.edge_feature_width());
}

int64_t RequestHandler::Cost(const RequestHeader& request, const Frames& arrays) const noexcept {
  if (request.fingerprint != info_.fingerprint) return 0;
  const int64_t count = CountIds(arrays, 0);
  try {
    switch (request.call) {
      case Call::kSample:
        return CostOfSample(arrays, Completed(info_, request.sample, arrays));
      case Call::kRecall:
        return CostOfRecall(arrays, request.recall);
      case Call::kRead: {
        const Column& column = info_.GetColumn(request.column);
        return count * kBytesPerNode + (column.ragged ? parts_.CountBytes(NodesOf(arrays), column)
                                                      : count * column.row_bytes());
      }
      case Call::kList: {
        const auto [begin, end] = request.items.range;
        return begin < 0 || end < begin || end > info_.nodes() ? 0 : 16 * (end - begin);
      }
      case Call::kSum:  // Six bytes a value: a float32, and perhaps its bfloat16.
        return (count + CountIds(arrays, 1)) * kBytesPerNode +
               count * info_.GetColumn(request.column).width * 6;
      case Call::kAsk:  // The answers, and perhaps an aligned copy of the queries.
        return 2 * count * int64_t{sizeof(NodeId)};
      default:
        return kFilePieceBytes;
    }
  } catch (const std::exception&) {
    return 0;
  }
}

Answer RequestHandler::Handle(const RequestHeader& request, const Frames& arrays) {
  if (request.fingerprint != info_.fingerprint) {
    return Refusal(request.id, Status::kWrongDataset,
                   Format("it holds {} ({}), which is not the dataset asked for",
                          description_.folder, info_.fingerprint));
  }
  try {
    Frames reply = Arrays(request, arrays);
    reply.insert(reply.begin(), Encode(ReplyHeader{.id = request.id}));
    return {.frames = std::move(reply)};
  } catch (const InputError& error) {
    return Refusal(request.id, Status::kBadRequest, error.what());
  } catch (const std::exception& error) {
    return Refusal(request.id, Status::kFailed, error.what());
  }
}

Array<float> RequestHandler::WorkOut(Sums sums, const Column& column) const {
  if (!HoldsFeatures(info_, column) || column.ragged)
    throw InputError("only features can be summed, and no sparse ones");
  parts_.CheckReplySize(sums.count() * column.width * 4);
  const Array<const float*> rows = parts_.Addresses(sums.nodes, column);
  if (column.dtype == kFloat16Type) return SumFloat16(sums, rows, column.width);
  SparseMatrix matrix{.columns = rows.size(),
                      .offsets = std::move(sums.offsets),
                      .entries = Array<SparseMatrix::Entry>(rows.size())};
  for (int64_t i = 0; i < rows.size(); ++i)
    matrix.entries[i] = {static_cast<Row>(i), sums.weights[i]};
  Array<float> values(matrix.rows() * column.width);
  SetParallelThreads(1);  // The server's workers are its parallelism.
  SparseProduct(matrix, {.addresses = rows.data(), .width = column.width}, values.data());
  return values;
}

Array<std::byte> RequestHandler::ReadPiece(const FilePiece& piece) const {
  if (parts_.Stored(piece.part) == nullptr)
    throw InputError("part {} is not held here", piece.part);
  if (!info_.parts[piece.part].checksums.contains(piece.name)) {
    throw InputError("the manifest lists no such file in part {}", piece.part);
  }
  const MappedFile& file = files_.at({piece.part, piece.name}).mapping;
  if (piece.offset < 0 || piece.offset > std::ssize(file.bytes())) {
    throw InputError("{} has no byte {}", piece.name, piece.offset);
  }
  const std::span<const std::byte> rest = file.bytes().subspan(piece.offset);
  return Array<std::byte>::CopyOf(rest.first(std::min(std::ssize(rest), kFilePieceBytes)));
}

Frames RequestHandler::Arrays(const RequestHeader& request, const Frames& arrays) {
  switch (request.call) {
    case Call::kSample:
      return ToFrames(
          parts_.Sample(NodesOf(arrays), Completed(info_, request.sample, arrays)).get());
    case Call::kRecall:
      return ToFrames(parts_.Recall(EventQueriesOf(arrays), request.recall).get());
    case Call::kRead:
      return ToFrames(parts_.Read(NodesOf(arrays), info_.GetColumn(request.column)).get());
    case Call::kList:
      return ToFrames(parts_.List(request.items).get());
    case Call::kSum:
      return ToFrames(WorkOut(SumsFromFrames(arrays), info_.GetColumn(request.column)),
                      request.wire);
    case Call::kAsk:
      if (arrays.empty()) throw InputError("the request has no array of queries");
      return FramesOf(parts_.Ask(FromFrame<EdgeQuery>(arrays[0])).get().answers);
    case Call::kFile:
      return FramesOf(ReadPiece(request.file));
    default:
      throw InputError("this server does not know that call");
  }
}

}  // namespace mqgnn
