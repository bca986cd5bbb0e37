#pragma once

// Marks arithmetic that is written once, for the CPU and for CUDA kernels. A constexpr function
// needs no mark.
#ifdef __CUDACC__
#define MQGNN_PORTABLE __host__ __device__
#else
#define MQGNN_PORTABLE
#endif
