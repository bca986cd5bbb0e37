#include "launcher/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr double kGraceSeconds = 5;
constexpr size_t kLongestLine = 1 << 16;
constexpr std::string_view kEraseRest = "\x1B[K";  // Ends a status line; see SetStatusLine.

sigset_t WatchedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    const bool under_nohup = number == SIGHUP && action.sa_handler == SIG_IGN;
    if (!under_nohup) sigaddset(&signals, number);
  }
  return signals;
}

// Sets `read_end`, which never blocks, and returns the other.
Descriptor OpenPipe(Descriptor& read_end) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot make a pipe: {}", LastSystemError());
  read_end = Descriptor(ends[0]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Descriptor(ends[1]);
}

// Reads what is there, up to a pipe's capacity, and closes the pipe at its end.
void Drain(Descriptor& pipe, std::string& text) {
  if (!pipe) return;
  std::array<char, 1 << 16> buffer;
  const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), count);
  if (count == 0) pipe = Descriptor();
}

[[noreturn]] void BecomeChild(const CommandLine& command, pid_t parent, int stop_signal) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, stop_signal);
  if (getppid() != parent) _exit(1);
  sigset_t signals = WatchedSignals();
  if (stop_signal == SIGINT) sigdelset(&signals, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  // Outside the terminal's process group, reading it would suspend the child.
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  for (const auto& [name, value] : command.environment) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  try {
    Execute(command.words);
  } catch (const std::exception& failure) {
    ReportFailure(failure);
    _exit(1);
  }
}

// With its id, this names a process for good. Empty once it is gone.
std::string StartTimeOf(pid_t process) {
  std::string line;
  std::getline(std::ifstream(Format("/proc/{}/stat", process)), line);
  const std::vector<std::string> fields = SplitText(line.substr(line.rfind(')') + 1), ' ');
  return fields.size() > 20 ? fields[20] : "";
}

void AddDescendants(pid_t process, std::map<pid_t, std::string>& found) {
  std::error_code gone;
  std::filesystem::directory_iterator thread(Format("/proc/{}/task", process), gone);
  for (; thread != end(thread); thread.increment(gone)) {
    std::ifstream children(thread->path() / "children");
    for (pid_t child = 0; children >> child;) {
      found[child] = StartTimeOf(child);
      AddDescendants(child, found);
    }
  }
}

std::string Quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=:,./@").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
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
  const bool lacks_mpi = errno == ENOENT && command[0] == "mpirun";
  throw Error("cannot run {}: {}{}", command[0], LastSystemError(),
              lacks_mpi ? "; install Open MPI, as the wheel's extra `mpi` does" : "");
}

std::string CommandLine::Text() const {
  Arguments all;
  if (!environment.empty()) all.emplace_back("env");
  for (const auto& [name, value] : environment) {
    if (!value) all.push_back("-u " + name);
  }
  for (const auto& [name, value] : environment) {
    if (value) all.push_back(Quoted(name + "=" + *value));
  }
  std::ranges::transform(words, std::back_inserter(all), Quoted);
  return Join(all, " ");
}

Supervisor::Supervisor() {
  signal(SIGCHLD, SIG_DFL);  // If inherited as ignored, children's statuses would be lost.
  const sigset_t signals = WatchedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_) throw Error("cannot watch for signals: {}", LastSystemError());
}

void Supervisor::RequestStopOfAll() {
  for (ChildProcess* child : children_) child->RequestStop();
}

std::optional<int> Supervisor::Wait(Seconds patience) {
  std::vector<pollfd> watched = {{signals_.get(), POLLIN}};
  for (const ChildProcess* child : children_) {
    watched.push_back({child->output_pipe_.get(), POLLIN});
    watched.push_back({child->error_pipe_.get(), POLLIN});
  }
  poll(watched.data(), watched.size(), static_cast<int>(1000 * patience.count()));
  for (ChildProcess* child : children_) child->Read();
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof(info)) > 0;) {
    if (info.ssi_signo != SIGCHLD) return static_cast<int>(info.ssi_signo);
  }
  return std::nullopt;
}

ChildProcess::ChildProcess(Supervisor& supervisor, const CommandLine& command, ChildOptions options)
    : supervisor_(supervisor), options_(std::move(options)) {
  const Descriptor output = options_.capture ? OpenPipe(output_pipe_) : Descriptor();
  const Descriptor errors = OpenPipe(error_pipe_);
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw Error("cannot start {}: {}", command.words[0], LastSystemError());
  if (pid_ == 0) {
    if (output) dup2(output.get(), STDOUT_FILENO);
    dup2(errors.get(), STDERR_FILENO);
    BecomeChild(command, parent, options_.stop_signal);
  }
  supervisor_.children_.insert(this);
}

ChildProcess::~ChildProcess() {
  RequestStop();
  while (!Poll() && since_stop_->seconds() < 2 * kGraceSeconds) {
    if (since_stop_->seconds() > kGraceSeconds) kill(-pid_, SIGKILL);
    poll(nullptr, 0, 5);  // Not Wait, which would take a signal that is meant for the caller.
    for (ChildProcess* child : supervisor_.children_) child->Read();
  }
  if (!Poll()) kill(-pid_, SIGKILL);
  // Such as mpirun's ssh to a host that is gone.
  for (const auto& [process, start] : descendants_) {
    if (!start.empty() && StartTimeOf(process) == start) kill(process, SIGKILL);
  }
  supervisor_.children_.erase(this);
}

std::optional<int> ChildProcess::Poll() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    Read();
    if (!errors_.empty() && !errors_.ends_with('\n')) errors_ += '\n';
    RelayLines();
  }
  return status_;
}

std::optional<double> ChildProcess::SinceError() const {
  return since_error_ ? std::optional(since_error_->seconds()) : std::nullopt;
}

void ChildProcess::Signal(int number) {
  if (!Poll()) kill(pid_, number);
}

void ChildProcess::Relay(std::string label) {
  options_.label = std::move(label);
  RelayLines();
}

void ChildProcess::RequestStop() {
  if (since_stop_) return;
  Read();
  since_stop_.emplace();
  if (drawing_) SetStatusLine("");
  if (!Poll()) AddDescendants(pid_, descendants_);
  Signal(options_.stop_signal);
  Signal(SIGCONT);  // In case it is frozen.
}

void ChildProcess::Read() {
  Drain(output_pipe_, output_);
  Drain(error_pipe_, errors_);
  RelayLines();
}

void ChildProcess::RelayLines() {
  if (since_stop_) errors_.clear();
  if (options_.label.empty() || errors_.empty()) return;
  if (errors_.size() > kLongestLine && errors_.find('\n') == std::string::npos) errors_ += '\n';
  size_t start = 0;
  for (size_t end = 0; (end = errors_.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string_view line = std::string_view(errors_).substr(start, end - start);
    if (line.starts_with('\r') && line.ends_with(kEraseRest)) {
      SetStatusLine(line.substr(1, line.size() - 1 - kEraseRest.size()));
      drawing_ = true;
      continue;
    }
    if (line.starts_with("error: ") && !since_error_) {
      since_error_.emplace();
      if (!status_) AddDescendants(pid_, descendants_);
    }
    if (std::exchange(drawing_, false)) SetStatusLine("");
    if (!line.empty()) RelayLine(Format("[{}] {}", options_.label, line));
  }
  errors_.erase(0, start);
}

void Pause(Supervisor& supervisor, Seconds patience) {
  const std::optional<int> signal = supervisor.Wait(patience);
  if (!signal || signal == SIGUSR1) return;
  LogInfo("stopping the job on signal {}", *signal);
  throw EndWith{128 + *signal};
}

}  // namespace mqgnn
