#include "graph_server/request_handler.h"

#include "common/base/host.h"
#include "common/base/parallel.h"
#include "common/kernels/sparse_matrix.h"
#include "common/store/manifest.h"

namespace mqgnn {
namespace {

Array<NodeId> NodesOf(const Frames& arrays) {
  if (arrays.empty()) throw InputError("the request has no array of nodes");
  return FromFrame<NodeId>(arrays[0]);
}

}  // namespace

Frames Refusal(uint64_t id, Status status, const std::string& reason) {
  return FramesOf(Encode(ReplyHeader{.id = id, .status = status, .message = reason}));
}

RequestHandler::RequestHandler(const Dataset& dataset, const std::vector<int>& parts)
    : info_(dataset.info()),
      description_{.host = HostName(),
                   .folder = std::filesystem::canonical(dataset.folder()).string(),
                   .parts = parts},
      manifest_(Array<char>::CopyOf(EncodeManifest(info_))),
      parts_(info_, dataset.Map(parts), kMaxReplyBytes) {}

Frames RequestHandler::Answer(const RequestHeader& request, const Frames& arrays) {
  if (request.call == Call::kHello) {
    return FramesOf(Encode(ReplyHeader{.id = request.id, .server = description_}), manifest_);
  }
  if (request.fingerprint != info_.fingerprint) {
    return Refusal(request.id, Status::kWrongDataset,
                   Format("it holds {} ({}), which is not the dataset asked for",
                          description_.folder, info_.fingerprint));
  }
  try {
    Frames reply = Arrays(request, arrays);
    reply.insert(reply.begin(), Encode(ReplyHeader{.id = request.id}));
    return reply;
  } catch (const InputError& error) {
    return Refusal(request.id, Status::kBadRequest, error.what());
  } catch (const std::exception& error) {
    return Refusal(request.id, Status::kFailed, error.what());
  }
}

Array<float> RequestHandler::WorkOut(Sums sums) const {
  const Column& column = info_.GetColumn(kFeatureColumn);
  parts_.CheckReplySize(sums.count() * column.row_bytes());
  const Array<const float*> rows = parts_.Addresses(sums.nodes, column);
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

Frames RequestHandler::Arrays(const RequestHeader& request, const Frames& arrays) {
  switch (request.call) {
    case Call::kSample:
      return ToFrames(parts_.Sample(NodesOf(arrays), request.sample).get());
    case Call::kRead:
      return ToFrames(parts_.Read(NodesOf(arrays), info_.GetColumn(request.column)).get());
    case Call::kList:
      return ToFrames(parts_.List(request.items).get());
    case Call::kSum:
      return ToFrames(WorkOut(SumsFromFrames(arrays)), request.wire);
    default:
      throw InputError("this server does not know that call");
  }
}

}  // namespace mqgnn
