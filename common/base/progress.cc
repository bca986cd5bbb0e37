#include "common/base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/host.h"
#include "common/base/log.h"

namespace mqgnn {

bool Progress::OnTerminal() {
  static const bool terminal = [] {
    if (GetEnvironment("TERM") == "dumb") return false;
    const std::optional<std::string> wish = GetEnvironment("MQGNN_TERMINAL");
    return wish ? wish == "1" || wish == "relayed" : isatty(STDERR_FILENO) != 0;
  }();
  return terminal;
}

Progress::~Progress() {
  if (drawn_) SetStatusLine("");
}

void Progress::Reach(int64_t done) {
  done_ = done;
  if (!due()) return;
  const double share = static_cast<double>(std::min(done, total_)) / static_cast<double>(total_);
  Show(done, Format("{:.60}: {}", activity_,
                    total_ > 0 ? Format("{:.0f}%", 100 * share) : FormatCount(done)));
}

void Progress::Show(int64_t done, const std::string& text) {
  since_shown_.Restart();
  drawn_ = OnTerminal();
  if (!drawn_) return LogInfo("{}", text);
  if (total_ == 0) return SetStatusLine(text);
  winsize size{};
  const int64_t columns =
      (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80) - 1;
  const int64_t width = std::clamp<int64_t>(columns - std::ssize(text) - 3, 5, 40);
  std::string bar(width * std::min(done, total_) / total_, '#');
  bar.resize(width, '-');
  SetStatusLine(Format("[{}] {}", bar, text).substr(0, columns));
}

}  // namespace mqgnn
