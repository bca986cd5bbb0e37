#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/base/csv.h"
#include "common/tables/workspace.h"

namespace mqgnn {

// Work on a piece of input has two steps: one that may run beside those of other pieces, and the
// one that it returns. Those run in the pieces' order, while nothing else does.
using InOrder = std::function<void()>;
using BlockTask = std::function<InOrder()>;

// Runs the tasks that `next` gives, until it gives none, on all threads. It asks for more while
// they run. Of several failures, the earliest task's is thrown.
void RunTasks(const std::function<BlockTask()>& next);

struct TextBlock {
  std::string text;  // Whole records.
  int64_t first_line = 1;
};

// Cuts a file into blocks, and runs `work` on each as a task. A block outlives both steps.
void ScanText(const Path& file, CsvDialect dialect, const Workspace& workspace,
              const std::function<InOrder(const TextBlock&)>& work);

// Enough of a file's start to tell its layout: whole lines, and a few of them even if they are
// long.
std::string SampleText(const Path& file, const Workspace& workspace);

}  // namespace mqgnn
