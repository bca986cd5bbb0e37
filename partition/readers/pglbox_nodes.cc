#include "partition/readers/pglbox_nodes.h"

#include <algorithm>
#include <charconv>

#include "common/base/error.h"
#include "common/base/input_stream.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/graph/slot_text.h"
#include "common/tables/input_files.h"

namespace mqgnn {
namespace {

// PGLBox asks for tabs, but its own examples have spaces too.
void SplitWords(std::string_view line, std::vector<std::string_view>& words) {
  words.clear();
  for (size_t begin = line.find_first_not_of(" \t"); begin != std::string_view::npos;) {
    const size_t end = line.find_first_of(" \t", begin);
    words.push_back(line.substr(begin, end - begin));
    begin = line.find_first_not_of(" \t", end);
  }
}

bool IsUnsigned(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

std::string SlotsOf(std::span<const std::string_view> fields, const LineReader& lines) {
  for (const std::string_view field : fields) {
    if (const size_t colon = field.find(':'); colon > 0 && colon != std::string_view::npos)
      continue;
    throw InputError("{}: expected slot:value, and found \"{:.60}\"", lines.Where(), field);
  }
  return Join(fields, "\t");
}

// Passes the words of each line that has any.
void ScanLines(
    const std::vector<std::string>& sources, const Workspace& workspace,
    const std::function<void(std::span<const std::string_view>, const LineReader&)>& visit) {
  std::vector<std::string_view> words;
  for (const std::string& source : sources) {
    for (const Path& file : FilesOf(source)) {
      for (LineReader lines(file, workspace.stream); lines.Next();) {
        SplitWords(lines.text(), words);
        if (!words.empty()) visit(words, lines);
      }
    }
  }
}

}  // namespace

bool StartsWithTypedLines(const std::string& source, const Workspace& workspace) try {
  std::vector<std::string_view> words;
  for (const Path& file : FilesOf(source)) {
    if (KindOfFile(file, workspace) != FileKind::kText) return false;
    for (LineReader lines(file, workspace.stream); lines.Next();) {
      SplitWords(lines.text(), words);
      if (words.empty()) continue;
      return words.size() >= 2 && !IsUnsigned(words[0]) && !words[0].ends_with(':') &&
             IsUnsigned(words[1]);
    }
  }
  return false;
} catch (const InputError&) {
  return false;  // Some other kind of file, or an empty folder.
}

std::set<std::string, std::less<>> ListTypes(const std::vector<std::string>& sources,
                                             const Workspace& workspace) {
  std::set<std::string, std::less<>> types;
  ScanLines(sources, workspace, [&](std::span<const std::string_view> words, const LineReader&) {
    if (types.size() < 1000 && !types.contains(words[0])) types.emplace(words[0]);
  });
  return types;
}

void ReadTypedLines(const std::vector<std::string>& sources, const std::vector<std::string>& known,
                    Reading& reading, NodeSet& nodes) {
  nodes.StartList(Join(sources, ", "));
  const auto slots = std::make_shared<TextSpool>(reading.workspace.folder);
  std::map<std::string, int64_t, std::less<>> strangers;
  ScanLines(sources, reading.workspace,
            [&](std::span<const std::string_view> words, const LineReader& lines) {
              if (words.size() < 2 || !IsUnsigned(words[1])) {
                throw InputError(
                    "{}: expected a type and an unsigned 64-bit id, and found \"{:.60}\"",
                    lines.Where(), lines.text());
              }
              if (std::ranges::count(known, words[0]) == 0 && strangers.size() < 100)
                ++strangers[std::string(words[0])];
              if (words[0] != nodes.name()) return;
              if (nodes.Find(words[1]) != kNoVertex) {
                throw InputError("{}: the {} {} is listed twice; keep one line for each node",
                                 lines.Where(), words[0], words[1]);
              }
              nodes.Add(words[1]);
              slots->Append(SlotsOf(words.subspan(2), lines));
            });
  if (slots->bytes() > 0) nodes.texts[kSlotColumn] = slots;
  LogInfo("{}: {} of type {}{}", nodes.origin(), FormatCount(nodes.count(), "node"), nodes.name(),
          slots->bytes() > 0 ? ", with slots" : "");
  for (const auto& [type, count] : nodes.name() == known[0] ? strangers : decltype(strangers)())
    LogWarning("left out {} of type \"{:.60}\", which no edge type names",
               FormatCount(count, "node"), type);
}

}  // namespace mqgnn
