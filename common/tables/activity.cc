#include "common/tables/activity.h"

#include <unistd.h>

#include <algorithm>

#include "common/base/host.h"
#include "common/base/log.h"

namespace mqgnn {

Activity::~Activity() {
  if (drawn_) SetStatusLine("");
}

void Activity::Reach(int64_t done) {
  static const bool terminal = isatty(STDERR_FILENO) != 0 && GetEnvironment("TERM") != "dumb";
  done_ = done;
  if (since_shown_.seconds() < (terminal ? 0.25 : 3)) return;
  since_shown_.Restart();
  const double share = static_cast<double>(std::min(done, total_)) / static_cast<double>(total_);
  const std::string text = Format("{:.68}: {}", activity_,
                                  total_ > 0 ? Format("{:.0f}%", 100 * share) : FormatCount(done));
  drawn_ = terminal;
  terminal ? SetStatusLine(text) : LogInfo("{}", text);
}

}  // namespace mqgnn
