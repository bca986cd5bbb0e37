#pragma once

#include "common/kernels/gpu.h"
#include "common/kernels/sparse_matrix.h"

// Aggregations that are not linear: attention and the maximum. The rows of a sparse matrix are
// destinations, and its entries their edges, of which those of weight 0 do not count.
//
// Nothing is stored per edge: the backward passes work the scores out again. The order of every
// sum depends only on the matrix. A function with a `gpu` runs there, or on the host if it is null.
namespace mqgnn {

// An edge's score under one head, from its destination's query q and its source's key k.
enum class Scoring : uint8_t {
  kAdditive,    // leaky_relu(q + k), where both are single numbers. For GAT.
  kDynamic,     // vector . leaky_relu(q + k). For GATv2.
  kDotProduct,  // q . k / sqrt(width).
};

inline constexpr float kAttentionLeak = 0.2F;

// Each destination takes the mean of its sources' values, weighted by exp(score) times the entry's
// weight. All arrays are consecutive rows, with one piece for each head.
struct Attention {
  Scoring scoring = Scoring::kAdditive;
  int64_t heads = 1;
  int64_t width = 1;  // Of one head's values.
  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  const float* vector = nullptr;  // One row, or one for each destination.

  float* output = nullptr;  // Zero for a destination without edges.
  float* logs = nullptr;    // The logarithm of each softmax's denominator.

  bool vector_by_destination = false;

  constexpr int64_t key_width() const { return scoring == Scoring::kAdditive ? 1 : width; }
};

void Attend(Gpu* gpu, const SparseMatrix& edges, const Attention& attention);
// On the host: takes in more edges, as if an earlier call had had them too.
void AttendMore(const SparseMatrix& edges, const Attention& attention);

struct AttentionGradients {
  const float* output = nullptr;  // Given. The rest are written.
  float* queries = nullptr;
  float* keys = nullptr;
  float* values = nullptr;
  float* vector = nullptr;   // A row for each destination, still to be added up.
  float* scratch = nullptr;  // As large as the logs.
};

void AttendBackward(Gpu* gpu, const SparseMatrix& edges, const SparseMatrix& transpose,
                    const Attention& attention, const AttentionGradients& gradients);

// Each destination takes the largest of its sources' values, column by column.
struct Maximum {
  int64_t width = 1;
  const float* values = nullptr;
  float* output = nullptr;     // Zero for a destination without edges.
  int32_t* winners = nullptr;  // The first source that has each value, or -1.
};

void TakeMaximum(Gpu* gpu, const SparseMatrix& edges, const Maximum& maximum);
void TakeMaximumMore(const SparseMatrix& edges, const Maximum& maximum);  // As AttendMore.
void MaximumBackward(Gpu* gpu, const SparseMatrix& transpose, const Maximum& maximum,
                     const float* upstream, float* gradient);

}  // namespace mqgnn
