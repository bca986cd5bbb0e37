#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/graph/graph_info.h"
#include "common/tables/spool.h"
#include "common/tables/workspace.h"

namespace mqgnn {

inline constexpr int64_t kMostClasses = 100'000;
inline constexpr size_t kLongestName = 1024;  // Of a category or a class.

// Labels as they were written. Several are in brackets, or between semicolons or bars.
struct LabelTexts {
  std::string origin;
  std::shared_ptr<TextSpool> texts;  // Null without labels.
  std::string kind = "auto";         // As --label-kind gives it.
  bool guessed = false;              // Whether only a column's name says that these are labels.
  std::string no_label;              // A text that marks a row without one, beside the usual ones.
};

// What the texts are the labels of.
struct LabelRows {
  int64_t count = 0;  // Those past the last text have no label.
  std::string noun = "node";
  std::function<std::string(int64_t)> name_of;  // For messages, where it follows the noun.
  int64_t nodes_held = 0;                       // For Workspace::Spare.
};

// The labels that a model has learned. Its classes keep their places.
struct KnownLabels {
  LabelKind kind = LabelKind::kClass;
  std::vector<std::string> names;
};

struct EncodedLabels {
  Column column;  // Without a name. docs/formats.md gives the rows of each kind.
  std::vector<bool> labelled;
  std::function<void(const RowVisitor&)> scan;
};

// Works out whether the texts are classes, several classes or numbers, and reports which. Nothing
// if no row has a label.
std::optional<EncodedLabels> EncodeLabels(const LabelTexts& texts, const LabelRows& rows,
                                          const std::optional<KnownLabels>& known,
                                          const Workspace& workspace);

}  // namespace mqgnn
