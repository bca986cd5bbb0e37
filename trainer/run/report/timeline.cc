#include "trainer/run/report/timeline.h"

#include <algorithm>
#include <cmath>

#include "common/base/format.h"
#include "common/base/staged_output.h"

namespace mqgnn {
namespace {

constexpr int64_t kShownSteps = 8;

}  // namespace

std::vector<Lane> SortIntoLanes(std::vector<PhaseSpan> spans) {
  std::ranges::sort(spans, {},
                    [](const PhaseSpan& span) { return std::pair(span.begin, -span.end); });
  std::vector<Lane> lanes;
  for (const Phase stage : {Phase::kSample, Phase::kGather}) {
    const int64_t first = std::ssize(lanes);
    for (const PhaseSpan& span : spans) {
      if (span.phase != stage) continue;
      const auto free = std::find_if(lanes.begin() + first, lanes.end(), [&](const Lane& lane) {
        return lane.spans.back().end <= span.begin;
      });
      (free != lanes.end() ? *free : lanes.emplace_back(kPhaseNames[Index(stage)]))
          .spans.push_back(span);
    }
  }
  std::erase_if(spans, [](const PhaseSpan& span) {
    return span.phase == Phase::kSample || span.phase == Phase::kGather;
  });
  if (!spans.empty()) lanes.push_back({"train", std::move(spans)});
  return lanes;
}

void Excerpt::Add(const StepRecord& record) {
  if (seen_++ < next_) return;
  growing_.push_back(record);
  // The batches of so many later steps are prepared while the shown ones compute.
  if (std::ssize(growing_) <= kShownSteps + 2 * record.queue_depth) return;
  whole_ = std::exchange(growing_, {});
  next_ = seen_ < 4 * kShownSteps ? seen_ : 2 * seen_;
}

std::vector<PhaseSpan> Excerpt::Spans() const {
  const std::vector<StepRecord>& records = whole_.empty() ? growing_ : whole_;
  if (records.empty()) return {};
  const double begin = records.front().begin;
  const double end = records[std::min(kShownSteps, std::ssize(records)) - 1].end;
  std::vector<PhaseSpan> spans;
  for (const StepRecord& record : records) {
    for (PhaseSpan span : record.spans) {
      span.begin = std::max(span.begin, begin) - begin;
      span.end = std::min(span.end, end) - begin;
      if (span.begin < span.end) spans.push_back(span);
    }
  }
  return spans;
}

void WriteTrace(const Path& file, std::span<const std::vector<PhaseSpan>> ranks) {
  double origin = INFINITY;
  for (const std::vector<PhaseSpan>& spans : ranks) {
    for (const PhaseSpan& span : spans) origin = std::min(origin, span.begin);
  }
  const auto microseconds = [origin](double time) { return std::llround((time - origin) * 1e6); };
  std::vector<std::string> events;
  for (int rank = 0, track = 0; rank < std::ssize(ranks); ++rank) {
    const int process = ++track;
    const auto name = [&](std::string_view kind, const std::string& text) {
      events.push_back(
          Format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":"{}"}}}})", kind,
                 process, track, text));
    };
    name("process_name", Format("rank {}", rank));
    for (const Lane& lane : SortIntoLanes(ranks[rank])) {
      ++track;
      name("thread_name", lane.name);
      for (const auto& [phase, step, begin, end] : lane.spans) {
        events.push_back(Format(
            R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{"step":{}}}}})",
            kPhaseNames[Index(phase)], process, track, microseconds(begin),
            microseconds(end) - microseconds(begin), step));
      }
    }
  }
  WriteFileAtomically(file, Format("{{\"traceEvents\":[\n{}\n]}}\n", Join(events, ",\n")));
}

}  // namespace mqgnn
