#include "trainer/run/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/host.h"
#include "common/base/ids.h"
#include "common/base/log.h"

namespace mqgnn {
namespace {

constexpr double kSecondsBetweenBars = 0.1;
constexpr double kSecondsBetweenLines = 5;

bool OnTerminal() {
  if (GetEnvironment("TERM") == "dumb") return false;
  const std::optional<std::string> wish = GetEnvironment("MQGNN_TERMINAL");
  return wish ? wish == "1" || wish == "relayed" : isatty(STDERR_FILENO) != 0;
}

int64_t TerminalColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(int64_t done, int64_t steps, int64_t steps_per_epoch)
    : done_(done), steps_(steps), steps_per_epoch_(steps_per_epoch), terminal_(OnTerminal()) {}

Progress::~Progress() { SetStatusLine(""); }

std::string Progress::Figures() const {
  const double rate = static_cast<double>(step_ - done_) / since_start_.seconds();
  return Format("loss {:.4f}{}  {:.1f} steps/s  {} left", loss_,
                valid_ ? Format("  valid {:.4f}", *valid_) : "", rate,
                FormatDuration(static_cast<double>(steps_ - step_) / rate));
}

void Progress::DrawBar() const {
  const std::string text = Format("{}/{}  {}", step_, steps_, Figures());
  const int64_t columns = TerminalColumns() - 1;
  const int64_t width = std::clamp<int64_t>(columns - std::ssize(text) - 3, 5, 40);
  std::string bar(width * step_ / steps_, '#');
  bar.resize(width, '-');
  SetStatusLine(Format("[{}] {}", bar, text).substr(0, columns));
}

void Progress::OnStep(int64_t step, float loss) {
  step_ = step;
  loss_ = loss;
  const double interval = terminal_ ? kSecondsBetweenBars : kSecondsBetweenLines;
  if (step > done_ + 1 && since_shown_.seconds() < interval) return;
  since_shown_.Restart();
  if (terminal_) {
    DrawBar();
  } else {
    shown_step_ = step;
    LogInfo("epoch {}  step {}/{}  {}", CeilDiv(step_, steps_per_epoch_), step_, steps_, Figures());
  }
}

void Progress::Finish() {
  SetStatusLine("");
  steps_ = step_;
  if (shown_step_ == step_) return;
  LogInfo("epoch {}  step {}  {}", CeilDiv(step_, steps_per_epoch_), step_, Figures());
}

}  // namespace mqgnn
