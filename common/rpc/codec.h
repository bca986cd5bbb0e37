#pragma once

#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/graph/part.h"
#include "common/rpc/socket.h"

namespace mqgnn {

inline constexpr uint32_t kProtocolVersion = 4;
inline constexpr int64_t kMaxHeaderBytes = 4096;                // Of a request.
inline constexpr int64_t kMaxRequestBytes = int64_t{96} << 20;  // Fits kMaxRequestNodes sums.
inline constexpr int64_t kFilePieceBytes = int64_t{8} << 20;

// A client sends a server no further request while it has this much open there.
inline constexpr int64_t kWindowRequests = 256;
inline constexpr int64_t kWindowBytes = int64_t{32} << 20;

// The calls, with the arrays that follow the header of the request and of the reply.
enum class Call : uint8_t {
  kUnknown,
  kHello,   // none -> the manifest's text
  kProbe,   // ids of requests -> those of them that the server does not have
  kSample,  // nodes, any occasions -> ordinals, degrees, offsets, sources, and those that are
            // asked for of the weights and columns
  kRead,    // nodes -> data, offsets
  kList,    // none -> nodes, indices
  kSum,     // offsets, nodes, weights -> a row of features for each sum
  kFile,    // none -> bytes
  kAsk,     // EdgeQuery structs -> EdgeAnswer structs
  kRecall,  // EventQuery structs -> ordinals, offsets, EventRun structs, sources, times, features
};

struct FilePiece {
  int part = 0;
  std::string name;  // As the manifest lists it.
  int64_t offset = 0;
};

struct RequestHeader {
  uint32_t version = kProtocolVersion;
  uint64_t id = 0;
  uint64_t job = 0;
  std::string fingerprint;
  Call call = Call::kUnknown;
  SampleOptions sample;
  std::string column;
  ItemRange items;
  Precision wire = Precision::kFloat32;
  FilePiece file;
  EventOptions recall;
};

enum class Status : uint8_t {
  kOk,
  kBadRequest,
  kWrongVersion,
  kWrongDataset,
  kFailed,
  kTooLarge,
  kBusy,
  kDraining
};

// One version of a server's dataset.
struct HeldDataset {
  std::string fingerprint;
  int64_t jobs = 0;  // That are connected, and use it.
};

struct ServerLoad {
  double uptime_seconds = 0;
  int64_t connections = 0;
  int64_t jobs = 0;           // That asked in the last ten seconds or so.
  int64_t open_requests = 0;  // Queued or being worked on.
  int64_t answered = 0;
  double busy = 0;          // The share of the workers' time, over the last ten seconds or so.
  int64_t memory_used = 0;  // By requests and replies.
  int64_t memory = 0;
  bool draining = false;
  std::vector<HeldDataset> datasets;  // Oldest first.
};

struct ServerDescription {
  std::string host;
  std::string folder;  // The dataset's absolute path on that host.
  std::vector<int> parts;
  std::string version;
  ServerLoad load;
};

struct ReplyHeader {
  uint64_t id = 0;
  Status status = Status::kOk;
  std::string message;
  ServerDescription server;
};

// Decoding throws InputError for anything that is not a well-formed message.
Array<std::byte> Encode(const RequestHeader& header);
Array<std::byte> Encode(const ReplyHeader& header);
RequestHeader DecodeRequest(std::span<const std::byte> frame);
ReplyHeader DecodeReply(std::span<const std::byte> frame);

Frames ToFrames(const Neighbors& neighbors);
Frames ToFrames(const Events& events);
Frames ToFrames(const Rows& rows);
Frames ToFrames(const Items& items);
Frames ToFrames(const Sums& sums);
Frames ToFrames(const Array<float>& values, Precision wire);

// These check the arrays against each other, the question and the graph, so that no message can
// make its reader go out of bounds.
Neighbors NeighborsFromFrames(const Frames& frames, int64_t count, const SampleOptions& options,
                              const PartRanges& ranges);
Events EventsFromFrames(const Frames& frames, int64_t count, const GraphInfo& graph,
                        const PartRanges& ranges);
Rows RowsFromFrames(const Frames& frames, int64_t count, const Column& column);
Items ItemsFromFrames(const Frames& frames, int64_t count, const PartRanges& ranges);
EdgeAnswers AnswersFromFrames(const Frames& frames, int64_t count, const PartRanges& ranges);
Sums SumsFromFrames(const Frames& frames);
Rows ValuesFromFrames(const Frames& frames, int64_t count, Precision wire);

// Views a frame as an array; copies it only if it arrived misaligned.
template <class T>
Array<T> FromFrame(const Array<std::byte>& frame) {
  const int64_t count = frame.size() / int64_t{sizeof(T)};
  if (count * int64_t{sizeof(T)} != frame.size()) {
    throw InputError("a frame of {} bytes does not hold {}-byte values", frame.size(), sizeof(T));
  }
  if (reinterpret_cast<uintptr_t>(frame.data()) % alignof(int64_t) == 0) {
    return {
        frame.owner(),
        {reinterpret_cast<T*>(const_cast<std::byte*>(frame.data())), static_cast<size_t>(count)}};
  }
  Array<T> aligned(count);
  std::ranges::copy(frame, reinterpret_cast<std::byte*>(aligned.data()));
  return aligned;
}

template <class... Arrays>
Frames FramesOf(const Arrays&... arrays) {
  Frames frames;
  (frames.push_back(arrays.ShareBytes()), ...);
  return frames;
}

}  // namespace mqgnn
