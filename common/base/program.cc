#include "common/base/program.h"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <new>

#include "common/base/error.h"
#include "common/base/log.h"

namespace mqgnn {

std::string VersionText() { return "mqgnn " MQGNN_VERSION; }

void PrintLine(std::string_view text) {
  const std::string line = Format("{}\n", text);
  if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}", LastSystemError());
  }
}

int ExitStatus(const std::exception& failure) {
  return dynamic_cast<const InputError*>(&failure) != nullptr ? 2 : 1;
}

void ReportFailure(const std::exception& failure) {
  SetStatusLine("");
  const bool no_memory = dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
  WriteLog(LogLevel::kError, no_memory ? "out of memory" : failure.what());
}

void FillStandardStreams() {
  for (int number = 0; number <= 2; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

int RunProgram(int argc, char** argv, const std::function<int(const Arguments&)>& body) {
  FillStandardStreams();
  signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails, with the file's name.
  try {
    return body(Arguments(argv + 1, argv + argc));
  } catch (const std::exception& failure) {
    ReportFailure(failure);
    return ExitStatus(failure);
  }
}

}  // namespace mqgnn
