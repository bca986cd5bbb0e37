#pragma once

#include <map>

#include "common/base/checksum.h"
#include "trainer/run/early_stopping.h"
#include "trainer/strategies/embedding/spec.h"
#include "trainer/table/table.h"

namespace mqgnn {

inline constexpr int kEmbeddingFormatVersion = 1;

// Stands for a node's type and id, or for a slot and its value, in any dataset.
using KeyName = std::array<uint64_t, 2>;

// A run of `embed` after some step, but for its table.
struct EmbeddingState {
  EmbeddingSpec spec;
  TableLayout table;
  int64_t slot_values = 0;  // Among its keys.
  std::string dataset;      // Its identity.
  std::map<std::string, std::string> settings;
  int64_t step = 0;
  int64_t best_step = 0;
  EarlyStopping::State stopping{};
  int64_t metrics_bytes = 0;
  bool awaits_review = false;  // The validation of this step is still to come.
  std::vector<float> tower;    // Its weights, and then Adam's two moments.

  // For the other ranks.
  std::string Encode() const;
  static EmbeddingState Decode(const std::string& text);
};

// Streams a model or checkpoint, which have one format, to a new file.
class EmbeddingWriter {
 public:
  EmbeddingWriter(const Path& file, const EmbeddingState& state);

  // All names, and then all rows, in the order of their keys.
  void Append(std::span<const std::byte> bytes);
  void Finish();

 private:
  FileWriter file_;
  Checksum checksum_;
  std::vector<float> tower_;
};

class EmbeddingFile {
 public:
  // Whether the file claims to be one.
  static bool Is(const Path& file);

  // Reads it all once. Throws InputError, naming it, if it is damaged; LaterFormatError if too new.
  explicit EmbeddingFile(const Path& file);

  const EmbeddingState& state() const { return state_; }
  void ReadNames(Range keys, KeyName* names) const;
  void ReadRows(Range keys, float* rows) const;

 private:
  void Parse();

  FileReader file_;
  EmbeddingState state_;
  int64_t names_start_ = 0;
};

}  // namespace mqgnn
