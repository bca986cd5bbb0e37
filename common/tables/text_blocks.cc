#include "common/tables/text_blocks.h"

#include <algorithm>
#include <vector>

#include "common/base/error.h"
#include "common/base/parallel.h"
#include "common/base/progress.h"

namespace mqgnn {
namespace {

// Its cells take up to sixteen times as much, and each thread has two blocks.
constexpr int64_t kTextBytes = 128 << 10;

int64_t CountLines(std::string_view text) {
  const int64_t count = std::ranges::count(text, '\n');
  return count > 0 ? count : std::ranges::count(text, '\r');
}

[[noreturn]] void RefuseLongLine(const std::string& name, int64_t line) {
  throw InputError("{}:{}: the line is over the limit of {}, or a quote is never closed", name,
                   line, FormatBytes(kLongestLine));
}

}  // namespace

void RunTasks(const std::function<BlockTask()>& next) {
  const size_t at_once = size_t{2} * ParallelThreads();
  std::vector<BlockTask> tasks;
  for (bool more = true; more || !tasks.empty();) {
    std::vector<BlockTask> coming;
    std::vector<InOrder> steps(tasks.size() + 1);
    const auto fetch = [&] {
      while (more && coming.size() < at_once) {
        BlockTask task = next();
        more = task != nullptr;
        if (more) coming.push_back(std::move(task));
      }
      return InOrder();
    };
    // Fetching is started first, as it is the longest, and judged last.
    ParallelFor(std::ssize(steps), 1, [&](Range range) {
      const size_t at = range.begin == 0 ? tasks.size() : range.begin - 1;
      try {
        steps[at] = at == tasks.size() ? fetch() : tasks[at]();
      } catch (...) {
        steps[at] = [failure = std::current_exception()] { std::rethrow_exception(failure); };
      }
    });
    for (const InOrder& step : steps) {
      if (step) step();
    }
    steps.clear();
    tasks = std::move(coming);
  }
}

void ScanText(const Path& file, CsvDialect dialect, const Workspace& workspace,
              const std::function<InOrder(const TextBlock&)>& work) {
  InputStream stream(file, workspace.stream);
  Progress activity("reading " + file.filename().string(), FileReader(file).size());
  std::string rest;
  int64_t line = 1;
  RunTasks([&]() -> BlockTask {
    size_t whole = 0;
    while (whole == 0) {
      const int64_t held = std::ssize(rest);
      if (held > kLongestLine) RefuseLongLine(stream.name(), line);
      if (!stream.Read(std::clamp(held, kTextBytes, 16 * kTextBytes), rest)) {
        whole = rest.size();
        break;
      }
      whole = WholeRecords(rest, dialect);
    }
    if (whole == 0) return nullptr;
    const auto block = std::make_shared<TextBlock>(std::exchange(rest, rest.substr(whole)), line);
    block->text.resize(whole);
    line += CountLines(block->text);
    activity.Reach(stream.position());
    return [&work, block] { return work(*block); };
  });
}

std::string SampleText(const Path& file, const Workspace& workspace) {
  InputStream stream(file, workspace.stream);
  std::string text;
  while (stream.Read(std::clamp(std::ssize(text), kTextBytes, 16 * kTextBytes), text)) {
    const int64_t lines = CountLines(text);
    if (lines == 0 && std::ssize(text) > kLongestLine) RefuseLongLine(stream.name(), 1);
    if (std::ssize(text) > (lines > 3 ? 2 * kTextBytes : kLongestLine)) {
      text.resize(text.find_last_of("\r\n") + 1);
      break;
    }
  }
  return text;
}

}  // namespace mqgnn
