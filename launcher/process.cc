#include "launcher/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/base/error.h"
#include "common/base/program.h"

namespace mqgnn {
namespace {

constexpr double kGraceSeconds = 10;

sigset_t WatchedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    const bool under_nohup = number == SIGHUP && action.sa_handler == SIG_IGN;
    if (!under_nohup) sigaddset(&signals, number);
  }
  return signals;
}

[[noreturn]] void BecomeChild(const Arguments& command, pid_t parent, const Descriptor& output) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);
  const sigset_t signals = WatchedSignals();
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  // Outside the terminal's process group, reading it would suspend the child.
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (output) dup2(output.get(), STDOUT_FILENO);
  try {
    Execute(command);
  } catch (const std::exception& failure) {
    ReportFailure(failure);
    _exit(1);
  }
}

}  // namespace

Path SiblingProgram(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

void Execute(const Arguments& command) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  throw Error("cannot run {}: {}", command[0], LastSystemError());
}

ChildProcess::ChildProcess(const Arguments& command, bool capture) {
  Descriptor write_end;
  if (capture) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw Error("cannot make a pipe: {}", LastSystemError());
    pipe_ = Descriptor(ends[0]);
    write_end = Descriptor(ends[1]);
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  }
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw Error("cannot start {}: {}", command[0], LastSystemError());
  if (pid_ == 0) BecomeChild(command, parent, write_end);
}

ChildProcess::~ChildProcess() { Stop(); }

std::optional<int> ChildProcess::Poll() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

const std::string& ChildProcess::output() {
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(pipe_.get(), buffer.data(), buffer.size())) > 0;) {
    output_.append(buffer.data(), count);
  }
  return output_;
}

void ChildProcess::Stop() {
  if (Poll()) return;
  kill(pid_, SIGTERM);
  kill(pid_, SIGCONT);  // In case it is frozen.
  const Stopwatch watch;
  while (!Poll() && watch.seconds() < 2 * kGraceSeconds) {
    if (watch.seconds() > kGraceSeconds) kill(-pid_, SIGKILL);
    WaitForEvent(Seconds(0.05));
  }
}

void BlockSignals() {
  signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, children's statuses would be lost.
  const sigset_t signals = WatchedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

std::optional<int> WaitForEvent(Seconds patience) {
  const sigset_t signals = WatchedSignals();
  const int64_t nanoseconds = std::chrono::round<std::chrono::nanoseconds>(patience).count();
  const timespec time{.tv_sec = nanoseconds / 1'000'000'000,
                      .tv_nsec = nanoseconds % 1'000'000'000};
  const int received = sigtimedwait(&signals, nullptr, &time);
  if (received < 0 || received == SIGCHLD) return std::nullopt;
  return received;
}

}  // namespace mqgnn
