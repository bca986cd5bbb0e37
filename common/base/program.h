#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>

#include "common/base/options.h"

namespace mqgnn {

std::string VersionText();  // "mqgnn 1.2.3"

// Writes a line of a command's result to standard output, at once.
void PrintLine(std::string_view text);

// The exit status for a failure: 2 for bad usage or input, else 1.
int ExitStatus(const std::exception& failure);

// Logs a failure as the program's last word.
void ReportFailure(const std::exception& failure);

// Opens /dev/null as any standard stream that is closed. The next file would take its number, and
// with that the log.
void FillStandardStreams();

// The body of every `main`: runs `body` on the arguments after the program's name, and turns an
// exception into a message and an exit status.
int RunProgram(int argc, char** argv, const std::function<int(const Arguments&)>& body);

}  // namespace mqgnn
