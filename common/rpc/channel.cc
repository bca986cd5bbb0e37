#include "common/rpc/channel.h"

#include <utility>

namespace mqgnn {
namespace {

// Marks the id of a probe; the other bits count the probes.
constexpr uint64_t kProbeBit = uint64_t{1} << 63;

std::exception_ptr Failure(const std::string& message) {
  return std::make_exception_ptr(Error("{}", message));
}

}  // namespace

Channel::Channel(const std::string& address, Seconds timeout)
    : address_(address),
      timeout_(timeout),
      socket_(Socket::Connect(address, kMaxReplyBytes)),
      name_("the graph server at " + address),
      thread_([this](const std::stop_token& stop) {
        try {
          Run(stop);
          FailAll(Format("the connection to {} was closed", name()));
        } catch (const std::exception& error) {
          FailAll(Format("{} {}", name(), error.what()));
        }
      }) {}

Channel::~Channel() {
  thread_.request_stop();
  socket_.Wake();
}

std::string Channel::name() const {
  const std::scoped_lock lock(mutex_);
  return name_;
}

void Channel::set_name(std::string name) {
  const std::scoped_lock lock(mutex_);
  name_ = std::move(name);
}

std::future<Reply> Channel::Call(RequestHeader header, Frames arrays) {
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) throw Error("{}", failure_);
  header.id = ++last_id_;
  arrays.insert(arrays.begin(), Encode(header));
  unsent_.push_back({.id = header.id, .request = std::move(arrays)});
  socket_.Wake();
  return unsent_.back().promise.get_future();
}

void Channel::Run(const std::stop_token& stop) {
  const Seconds probe_interval = std::min(timeout_ / 8, Seconds(0.5));
  SilenceTimer silence;
  Stopwatch since_probe;
  while (!stop.stop_requested()) {
    socket_.Wait(probe_interval);
    if (open_.empty()) {
      silence.Heard();
      since_probe.Restart();
    }
    SendNewCalls();
    while (std::optional<Frames> message = socket_.TryReceive()) {
      silence.Heard();
      try {
        Dispatch(std::move(*message));
      } catch (const InputError& error) {
        throw Error("sent a malformed reply: {}", error.what());
      }
    }
    if (silence.Tick() > timeout_.count()) {
      throw Error("did not answer for {:g} s; check that `mqgnn serve` is running there",
                  timeout_.count());
    }
    if (since_probe.seconds() >= probe_interval.count()) {
      SendProbe();
      since_probe.Restart();
    }
  }
}

void Channel::SendNewCalls() {
  std::vector<OpenCall> calls;
  {
    const std::scoped_lock lock(mutex_);
    calls.swap(unsent_);
  }
  for (OpenCall& call : calls) {
    call.probes_before = probes_;
    socket_.Send(call.request);
    const uint64_t id = call.id;
    open_.emplace(id, std::move(call));
  }
}

void Channel::SendProbe() {
  Array<uint64_t> ids(std::ssize(open_));
  for (int64_t i = 0; const auto& [id, call] : open_) ids[i++] = id;
  socket_.Send(
      FramesOf(Encode(RequestHeader{.id = kProbeBit | ++probes_, .call = Call::kProbe}), ids));
}

void Channel::Dispatch(Frames message) {
  Reply reply{.header = DecodeReply(message[0].span())};
  message.erase(message.begin());
  reply.arrays = std::move(message);
  const bool refused = reply.header.status != Status::kOk;

  if ((reply.header.id & kProbeBit) != 0) {
    if (refused || reply.arrays.empty()) throw Error("refused a request: {}", reply.header.message);
    for (const uint64_t id : FromFrame<uint64_t>(reply.arrays[0])) {
      // Messages keep their order, so only a probe sent after the request proves it lost.
      const auto call = open_.find(id);
      if (call != open_.end() && call->second.probes_before < (reply.header.id & ~kProbeBit)) {
        call->second.probes_before = probes_;
        socket_.Send(call->second.request);
      }
    }
    return;
  }
  auto call = open_.extract(reply.header.id);
  if (call.empty()) return;  // Answered twice.
  if (refused) {
    call.mapped().promise.set_exception(
        Failure(Format("{} refused a request: {}", name(), reply.header.message)));
  } else {
    call.mapped().promise.set_value(std::move(reply));
  }
}

void Channel::FailAll(const std::string& failure) {
  const std::scoped_lock lock(mutex_);
  failure_ = failure;
  for (OpenCall& call : std::exchange(unsent_, {})) call.promise.set_exception(Failure(failure));
  for (auto& [id, call] : std::exchange(open_, {})) call.promise.set_exception(Failure(failure));
}

}  // namespace mqgnn
