// A graph whose files, or whose arrays within one file, are told apart by their names.

#include <algorithm>

#include "common/base/error.h"
#include "common/tables/input_files.h"
#include "partition/layouts/layouts.h"
#include "partition/readers/array_names.h"
#include "partition/readers/headings.h"
#include "partition/readers/sparse_input.h"
#include "partition/readers/split_columns.h"

namespace mqgnn {
namespace {

constexpr auto kNodeTableNames = std::to_array<std::string_view>({"nodes", "vertices"});
constexpr auto kValidEdgeNames = std::to_array<std::string_view>({"valid_edges", "val_edges"});
constexpr auto kTestEdgeNames = std::to_array<std::string_view>({"test_edges"});
constexpr auto kDataEndings = std::to_array<std::string_view>(
    {".npy", ".npz", ".csv", ".tsv", ".txt", ".parquet", ".json", ".pt", ".pkl"});

struct Member {
  std::string name;
  std::string source;
};

// Removes and returns the only member that `matches`, or returns nothing.
std::string TakeIf(std::vector<Member>& members,
                   const std::function<bool(const Member&)>& matches) {
  const auto found = std::ranges::find_if(members, matches);
  if (found == members.end()) return "";
  if (const auto other = std::find_if(found + 1, members.end(), matches); other != members.end()) {
    throw InputError(
        "both {} and {} could be meant; name the files with --edges, --nodes and so on, or in a "
        "--schema",
        found->source, other->source);
  }
  std::string source = found->source;
  members.erase(found);
  return source;
}

std::string Take(std::vector<Member>& members, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    std::string source = TakeIf(members, [&](const Member& member) { return member.name == name; });
    if (!source.empty()) return source;
  }
  return "";
}

GraphSpec TakeUsualNames(std::vector<Member>& members) {
  NodeSpec nodes{.features = Take(members, kFeatureNames),
                 .labels = Take(members, kLabelNames),
                 .graph_ids = Take(members, kGraphIdNames)};
  for (const Split split : kSplits)
    nodes.*kSplitFiles[Index(split)] = Take(members, kSplitArrayNames[Index(split)]);
  return {.nodes = {nodes},
          .edges = {{.file = Take(members, kEdgeNames),
                     .weights = Take(members, kWeightNames),
                     .features = Take(members, kEdgeFeatureNames),
                     .times = Take(members, kTimeNames),
                     .valid = Take(members, kValidEdgeNames),
                     .test = Take(members, kTestEdgeNames)}}};
}

bool MayHoldSplit(const Member& member) {
  const bool data =
      !MemberOf(member.source).empty() ||
      std::ranges::count(kDataEndings, Path(PlainName(member.source)).extension().string()) > 0;
  return data && std::ranges::any_of(WordsOf(member.name), [](const std::string& word) {
           return SplitNamed(word) || word == "split" || word == "splits";
         });
}

void NoteIgnored(const std::vector<Member>& members, GraphSpec& spec) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const Member& member : members) names.push_back(Path(member.source).filename());
  if (const auto split = std::ranges::find_if(members, MayHoldSplit); split != members.end())
    spec.unread_split = split->source;
  if (!names.empty())
    spec.notes.push_back(Format(
        "ignored {:.600}; options such as --features and --labels name a file", Join(names, ", ")));
}

bool Mentions(const Member& member, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return member.name.find(word) != std::string::npos; });
}

}  // namespace

GraphSpec ReadNamedArrays(const Path& archive, const Workspace& workspace) {
  const std::unique_ptr<Archive> arrays = OpenArchive(archive, workspace);
  if (HasSparse(*arrays, "") || arrays->members().size() == 1)
    return {.nodes = {{}}, .edges = {{.file = archive}}};
  std::vector<Member> members;
  const auto add = [&](std::string_view name) {
    members.push_back({std::string(name), Format("{}:{}", archive.string(), name)});
  };
  std::ranges::for_each(arrays->members(), add);
  for (const auto names : {std::span<const std::string_view>(kEdgeNames),
                           std::span<const std::string_view>(kFeatureNames)}) {
    for (const std::string_view name : names) {
      if (!HasSparse(*arrays, std::string(name))) continue;
      for (const char* part : {"data", "indices", "indptr", "row", "col", "shape", "format"}) {
        std::erase_if(members, [&](const Member& member) {
          return member.name == Format("{}_{}", name, part) ||
                 member.name == Format("{}.{}", name, part);
        });
      }
      add(name);
    }
  }
  GraphSpec spec = TakeUsualNames(members);
  if (spec.edges[0].file.empty()) {
    throw InputError(
        "{0} has no array called edge_index or edges; it has {1:.400}; name one, as in --edges "
        "{0}:NAME",
        archive.string(), Join(arrays->members(), ", "));
  }
  NoteIgnored(members, spec);
  return spec;
}

GraphSpec ReadNamedFiles(const Path& folder, const Workspace& workspace) {
  std::vector<Member> members;
  for (const Path& file : ListFolder(folder))
    members.push_back({Path(PlainName(file)).stem(), file});
  GraphSpec spec = TakeUsualNames(members);
  NodeSpec& nodes = spec.nodes[0];
  std::string& edges = spec.edges[0].file;
  const auto take_table = [&](std::initializer_list<std::string_view> words) {
    return TakeIf(members, [&](const Member& member) {
      return Mentions(member, words) && IsTable(KindOfSource(member.source, workspace));
    });
  };
  if (edges.empty()) edges = take_table({"edge", "rels", "relation", "link"});
  if (edges.empty()) {
    throw InputError(
        "{} is not a folder with edge_index.npy, a table of edges, or another layout of "
        "docs/data.md; name its files with --edges, --nodes and so on, or in a --schema",
        folder.string());
  }
  nodes.table = Take(members, kNodeTableNames);
  if (nodes.table.empty() && IsTable(KindOfSource(edges, workspace)))
    nodes.table = take_table({"node", "vertex", "vertices", "target"});
  if (nodes.features.empty()) {
    nodes.features = TakeIf(members, [&](const Member& member) {
      return PlainName(member.source).ends_with(".json") &&
             (Mentions(member, {"feat"}) || PlainName(edges).starts_with(member.name));
    });
  }
  NoteIgnored(members, spec);
  return spec;
}

}  // namespace mqgnn
