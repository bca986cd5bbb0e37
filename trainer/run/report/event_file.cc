#include "trainer/run/report/event_file.h"

#include <absl/crc/crc32c.h>

#include "common/base/clock.h"
#include "common/base/format.h"
#include "proto/events.pb.h"

namespace mqgnn {
namespace {

constexpr std::string_view kEventPrefix = "events.out.tfevents.";
constexpr std::string_view kEventSuffix = ".mqgnn";

// Readers take the files in the order of their names.
Path NewEventFile(const Path& folder, bool alone) {
  MakeFolders(folder);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (alone && name.starts_with(kEventPrefix) && name.ends_with(kEventSuffix))
      std::filesystem::remove(entry.path());
  }
  return folder / Format("{}{:.6f}{}", kEventPrefix, WallSeconds(), kEventSuffix);
}

events::Event EventAt(int64_t step) {
  events::Event event;
  event.set_wall_time(WallSeconds());
  event.set_step(step);
  return event;
}

template <class T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

EventFile::EventFile(const Path& folder, int64_t kept_steps)
    : file_(NewEventFile(folder, kept_steps == 0)) {
  events::Event version = EventAt(0);
  version.set_file_version("brain.Event:2");
  WriteRecord(version.SerializeAsString());
  events::Event start = EventAt(kept_steps + 1);
  start.mutable_session_log()->set_status(events::SessionLog::START);
  WriteRecord(start.SerializeAsString());
}

void EventFile::Add(int64_t step,
                    std::initializer_list<std::pair<std::string_view, double>> scalars) {
  events::Event event = EventAt(step);
  for (const auto& [tag, value] : scalars) {
    events::Scalar& scalar = *event.mutable_summary()->add_value();
    scalar.set_tag(tag);
    scalar.set_simple_value(static_cast<float>(value));
  }
  WriteRecord(event.SerializeAsString());
}

// A TFRecord: the length and the content, each followed by its masked checksum.
void EventFile::WriteRecord(std::string_view content) {
  const uint64_t length = content.size();
  for (const std::string_view piece : {BytesOf(length), content}) {
    const uint32_t masked =
        std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(piece)), 15) + 0xA282EAD8;
    file_.Write(piece);
    file_.Write(BytesOf(masked));
  }
}

}  // namespace mqgnn
