#pragma once

#include <cstddef>

namespace mqgnn {

// 64-byte aligned memory. Large blocks are kept after release and handed out again, because a
// fresh block costs a page fault for every 4 KiB that is touched. The pool, used and idle together,
// stays under twice the most that was ever used at once. Safe to call from any thread.
void* PoolAllocate(size_t bytes);
void PoolRelease(void* memory) noexcept;

// From now on, the pool keeps at most this much that is not in use.
void LimitIdleMemory(size_t bytes);

// Returns all that is not in use to the system.
void ReleaseIdleMemory();

}  // namespace mqgnn
