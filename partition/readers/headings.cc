#include "partition/readers/headings.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "common/base/text.h"

namespace mqgnn {
namespace {

using WordSet = std::set<std::string, std::less<>>;

bool EndsAsRole(std::string_view word) {
  return word.ends_with("er") || word.ends_with("ee") || word.ends_with("ed") ||
         word.ends_with("ing") || word.ends_with("or");
}

}  // namespace

std::vector<std::string> WordsOf(std::string_view name) {
  std::vector<std::string> words = {""};
  for (unsigned char before = 0; const unsigned char c : name) {
    const bool letter = c >= 128 || std::isalpha(c) != 0;
    if (!letter || (std::isupper(c) != 0 && std::islower(before) != 0)) words.emplace_back();
    if (letter) words.back() += static_cast<char>(std::tolower(c));
    before = c;
  }
  std::erase(words, "");
  return words;
}

bool NamesIdsOrRows(std::string_view heading) {
  static const WordSet rows = {"index",     "idx",       "row",      "rowid",     "rownames",
                               "rownum",    "rownumber", "rowindex", "rowno",     "nodeid",
                               "nodeindex", "nodeidx",   "unnamed",  "indexlevel"};
  const std::vector<std::string> words = WordsOf(heading);
  std::string joined;
  for (const std::string& word : words) joined += word;
  return heading.empty() || heading == "level_0" || heading == "_c0" ||
         heading.starts_with("...") || rows.contains(joined) ||
         (!words.empty() && words.back() == "id");
}

bool NamesEdgeTypes(std::string_view heading) {
  static const WordSet names = {"type",         "etype",        "edgetype",
                                "linktype",     "reltype",      "relation",
                                "relationtype", "relationship", "relationshiptype"};
  return heading == "~label" || names.contains(Join(WordsOf(heading), ""));
}

bool NameOneKind(std::string_view source, std::string_view target) {
  static const WordSet blank = {"id", "idx", "index", "key", "name", "code", "no", "number"};
  static const WordSet roles = {
      "source",    "target", "src",   "dst",    "dest",     "tgt",       "destination", "origin",
      "from",      "to",     "head",  "tail",   "start",    "end",       "left",        "right",
      "first",     "second", "in",    "out",    "row",      "col",       "column",      "node",
      "vertex",    "parent", "child", "sender", "receiver", "recipient", "friend",      "neighbor",
      "neighbour", "other",  "who",   "whom",   "subject",  "object"};
  std::array<std::vector<std::string>, 2> words = {WordsOf(source), WordsOf(target)};
  for (std::vector<std::string>& own : words) {
    std::erase_if(own,
                  [](const std::string& word) { return word.size() == 1 || blank.contains(word); });
    if (own.empty() ||
        std::ranges::any_of(own, [](const std::string& word) { return roles.contains(word); }))
      return true;
  }
  const auto alike = [](const std::string& one, const std::string& other) {
    return one == other ||
           (one.substr(0, 3) == other.substr(0, 3) && EndsAsRole(one) && EndsAsRole(other));
  };
  return std::ranges::find_first_of(words[0], words[1], alike) != words[0].end();
}

}  // namespace mqgnn
