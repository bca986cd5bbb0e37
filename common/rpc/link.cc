#include "common/rpc/link.h"

#include <bit>
#include <utility>

#include "common/base/log.h"

namespace mqgnn {
namespace {

// Marks the id of a probe; the other bits count the probes.
constexpr uint64_t kProbeBit = uint64_t{1} << 63;

constexpr double kBusyPauseSeconds = 0.05;

// Fewer can be a server that was killed at a bad moment.
constexpr int kSuspiciousHandshakes = 5;

// What is wrong with using these credentials there, if anything.
std::optional<std::string> Mismatch(const Credentials& ours, std::optional<Security> theirs) {
  if (theirs == Security::kNone && ours.own) {
    return "uses no keys; drop --key and --server-key, and unset MQGNN_KEY and MQGNN_SERVER_KEY";
  }
  if (theirs == Security::kSharedKey && (!ours.own || ours.server)) {
    return "needs a key: the one that it was started with, as --key and without --server-key";
  }
  if (theirs == Security::kEncrypted && !ours.server) {
    return "needs a key; pass --key and --server-key, or set MQGNN_KEY and MQGNN_SERVER_KEY";
  }
  return std::nullopt;
}

}  // namespace

Link::Link(const std::string& address, const Credentials& credentials, Seconds timeout)
    : address_(address),
      credentials_(credentials),
      timeout_(timeout),
      socket_(Socket::Connect(address,
                              {.max_frame_bytes = kMaxReplyBytes + kMaxHeaderBytes,
                               .credentials = credentials,
                               .patience = std::clamp(timeout / 16, Seconds(1), Seconds(10))})) {}

bool Link::IsSilent(double now) const {
  return now - expecting_since_.value_or(now) > std::min(timeout_.count() / 3, 2.0);
}

bool Link::Accepts(double now) const {
  return connected_ && !fault_ && !draining_ && now >= paused_until_ && !IsSilent(now) &&
         load() < kWindowRequests && open_bytes_ < kWindowBytes;
}

void Link::Send(uint64_t id, const Frames& request, double now) {
  if (!expecting_since_) expecting_since_ = probed_ = now;
  open_bytes_ += (open_[id] = {TotalBytes(request), probes_}).bytes;
  socket_.Send(request);
}

void Link::Forget(uint64_t id) {
  if (const auto sent = open_.extract(id)) open_bytes_ -= sent.mapped().bytes;
}

void Link::Return(uint64_t id, News& news) {
  if (open_.contains(id)) news.returned.push_back(id);
  Forget(id);
}

Link::News Link::Receive(double now) {
  News news;
  try {
    while (std::optional<Frames> message = socket_.TryReceive()) {
      const ReplyHeader header = DecodeReply(message->front().span());
      message->erase(message->begin());
      OnReply({header, std::move(*message)}, now, news);
    }
  } catch (const InputError& error) {
    fault_ = {Format("sent a malformed reply: {}", error.what())};
  }
  while (const std::optional<SocketEvent> event = socket_.TryEvent()) OnEvent(*event, now, news);
  while ((fault_ || !connected_) && !open_.empty()) Return(open_.begin()->first, news);
  return news;
}

void Link::OnEvent(const SocketEvent& event, double now, News& news) {
  using enum SocketEvent::Kind;
  if (event.kind == kReady) {
    // That is no sign of life: ZeroMQ shakes hands for a server whose own threads are stuck.
    connected_ = true;
    draining_ = claimed_ = false;
    failed_handshakes_ = 0;
    expecting_since_.reset();
    probed_ = now;
  } else if (event.kind == kClosed) {
    connected_ = false;
    while (!open_.empty()) Return(open_.begin()->first, news);
  } else if (event.kind == kKeyRefused) {
    fault_ = {
        credentials_.server
            ? Format("does not admit the key {}; add its .pub file to the server's --allow list",
                     credentials_.own->Public().Hex())
            : "does not admit this key; it needs the key file that it was started with",
        true};
  } else if (event.kind == kOtherSecurity || event.kind == kHandshakeEnded) {
    OnFailedHandshake(event.kind == kOtherSecurity);
  }
}

void Link::OnFailedHandshake(bool other_security) {
  if (fault_) return;
  ++failed_handshakes_;
  const bool ask = other_security || std::has_single_bit(static_cast<unsigned>(failed_handshakes_));
  const auto mismatch = ask ? Mismatch(credentials_, Socket::SecurityAt(address_)) : std::nullopt;
  if (mismatch || other_security) {
    fault_ = {mismatch.value_or("does not use keys in the same way as this client"), true};
  } else if (failed_handshakes_ == kSuspiciousHandshakes) {
    LogWarning("{} keeps ending the handshake; {}", address_,
               credentials_.server ? "is --server-key the key of that server?"
                                   : "is it a graph server, and below its --max-clients?");
  }
}

void Link::OnReply(Reply reply, double now, News& news) {
  const ReplyHeader& header = reply.header;
  if (header.status == Status::kWrongVersion || header.status == Status::kWrongDataset) {
    fault_ = {"refused a request: " + header.message};
  } else if ((header.id & kProbeBit) != 0) {
    OnProbeAnswer(reply, news);
  } else if (header.status == Status::kBusy || header.status == Status::kDraining) {
    draining_ = header.status == Status::kDraining;
    paused_until_ = now + kBusyPauseSeconds;
    Return(header.id, news);
  } else {
    Forget(header.id);
    news.replies.push_back(std::move(reply));
  }
  heard_ = now;
  expecting_since_ = open_.empty() && !draining_ ? std::nullopt : std::optional(now);
}

void Link::OnProbeAnswer(const Reply& answer, News& news) {
  if (answer.header.status != Status::kOk || answer.arrays.empty()) {
    throw InputError("it refused a probe: {}", answer.header.message);
  }
  for (const uint64_t id : FromFrame<uint64_t>(answer.arrays[0])) {
    // Messages keep their order, so only a probe sent after the request proves it lost.
    const auto sent = open_.find(id);
    if (sent != open_.end() && sent->second.probes_before < (answer.header.id & ~kProbeBit)) {
      Return(id, news);
    }
  }
}

void Link::Probe(double now, const std::string& dataset, uint64_t job) {
  if (!connected_ || fault_) return;
  const bool claims = !dataset.empty() && !std::exchange(claimed_, true);
  if (!claims && (!expecting_since_ || now - probed_ < probe_interval().count())) return;
  probed_ = now;
  Array<uint64_t> ids(load());
  for (int64_t i = 0; const auto& [id, sent] : open_) ids[i++] = id;
  socket_.Send(FramesOf(
      Encode(RequestHeader{
          .id = kProbeBit | ++probes_, .job = job, .fingerprint = dataset, .call = Call::kProbe}),
      ids));
}

void Link::TimeOut() {
  if (fault_) return;
  if (failed_handshakes_ >= kSuspiciousHandshakes && credentials_.server) {
    fault_ = {Format("ended every handshake for {:g} s; check that --server-key is its key",
                     timeout_.count())};
  } else {
    fault_ = {Format("did not answer for {:g} s; check that `mqgnn serve` is running there",
                     timeout_.count())};
  }
}

}  // namespace mqgnn
