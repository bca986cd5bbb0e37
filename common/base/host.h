#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mqgnn {

std::string HostName();

// The processors that a process may run on; by default this one.
std::vector<int> AllowedCpus(int process = 0);

// Bytes that can be allocated without swapping.
int64_t AvailableMemory();

// This process's largest resident set so far, in bytes. It includes mapped files.
int64_t PeakResidentMemory();
// What it holds now, without mapped files and shared memory.
int64_t PrivateMemory();

std::optional<std::string> GetEnvironment(const char* name);

// Sets a variable unless the user has. Call before any thread is started.
void DefaultEnvironment(const char* name, const char* value);

}  // namespace mqgnn
