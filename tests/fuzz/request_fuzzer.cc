// Any bytes, cut into frames, and answered from the dataset that MQGNN_FUZZ_DATASET names. They
// are also read as a reply, as a client would.

#include <cstdlib>

#include "common/base/host.h"
#include "graph_server/request_handler.h"

namespace mqgnn {
namespace {

// Each frame follows a byte that gives its length, so most are misaligned.
Frames Cut(std::span<const uint8_t> input) {
  Frames frames;
  const auto whole = std::make_shared<std::vector<uint8_t>>(input.begin(), input.end());
  for (std::span<uint8_t> rest = *whole; !rest.empty();) {
    const size_t size = std::min<size_t>(rest[0], rest.size() - 1);
    frames.emplace_back(whole, std::as_writable_bytes(rest.subspan(1, size)));
    rest = rest.subspan(1 + size);
  }
  return frames;
}

bool Accepts(const std::function<void()>& decode) {
  try {
    decode();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void Fuzz(Frames frames) {
  static const Dataset dataset(GetEnvironment("MQGNN_FUZZ_DATASET").value_or(""));
  static RequestHandler handler(dataset, {0});
  if (frames.empty()) return;
  const Array<std::byte> first = std::move(frames[0]);
  frames.erase(frames.begin());

  if (RequestHeader header; Accepts([&] { header = DecodeRequest(first); })) {
    if (header.fingerprint.empty()) header.fingerprint = dataset.info().fingerprint;
    const int64_t cost = handler.Cost(header, frames);
    const Answer answer = handler.Handle(header, frames);
    const ReplyHeader reply = DecodeReply(answer.frames.at(0));
    const int64_t bytes = TotalBytes(answer.frames) - answer.frames[0].size();
    // The 8 are the one offset that even an empty answer has.
    if (reply.id != header.id || reply.status == Status::kFailed || bytes > cost + 8) std::abort();
  }
  if (ReplyHeader reply; Accepts([&] { reply = DecodeReply(first); })) {
    const auto count = static_cast<int64_t>(reply.id % 8);
    const PartRanges ranges(dataset.info());
    Accepts([&] { NeighborsFromFrames(frames, count, {}, ranges); });
    Accepts([&] { ItemsFromFrames(frames, count, ranges); });
    Accepts([&] { ValuesFromFrames(frames, count, Precision::kBfloat16); });
    for (const Column& column : dataset.info().columns) {
      Accepts([&] { RowsFromFrames(frames, count, column); });
    }
  }
}

}  // namespace
}  // namespace mqgnn

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mqgnn::Fuzz(mqgnn::Cut({data, size}));
  return 0;
}
