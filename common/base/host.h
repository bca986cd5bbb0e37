#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mqgnn {

std::string HostName();

// The processors that a process may run on; by default this one.
std::vector<int> AllowedCpus(int process = 0);

// How many cores the control group's quota can keep busy, rounded up. Nothing without a quota.
std::optional<int64_t> CoreQuota();

// The lesser of the last two.
int64_t UsableCores();

// Bytes that can be allocated without swapping, and within the control group's limit.
int64_t AvailableMemory();

// This process's largest resident set so far, in bytes. It includes mapped files.
int64_t PeakResidentMemory();
// What it holds now, without mapped files and shared memory.
int64_t PrivateMemory();

double ProcessSeconds();  // Since this process began, to a tick of the system's clock.

// Raises the limit on open files as far as allowed, and returns it.
int64_t RaiseFileLimit();

std::optional<std::string> GetEnvironment(const char* name);

// Sets a variable unless the user has. Call before any thread is started.
void DefaultEnvironment(const char* name, const char* value);

}  // namespace mqgnn
