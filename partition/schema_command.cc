#include <set>

#include "common/base/config_file.h"
#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/program.h"
#include "common/base/staged_output.h"
#include "common/base/text.h"
#include "common/tables/arrow_module.h"
#include "common/tables/input_files.h"
#include "partition/commands.h"
#include "partition/draft/profile.h"

namespace mqgnn {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraftTitle = "# A schema that `mqgnn schema` drafted.";

bool NamesTable(const Path& entry) {
  static const std::set<std::string> endings = {".csv", ".tsv",   ".psv",     ".txt",
                                                ".pq",  ".arrow", ".feather", ".parquet"};
  if (fs::is_directory(entry)) {
    const std::vector<Path> shards = ListFolder(entry);
    return std::ranges::any_of(shards, NamesTable);
  }
  const std::string name = PlainName(entry);
  return endings.contains(Path(name).extension()) && !name.starts_with("readme") &&
         !name.starts_with("licen");
}

std::string TypeNameOf(const Path& entry, const std::vector<TableProfile>& earlier) {
  const auto stem = [](const Path& path) {
    const std::string name = path.filename();
    return fs::is_directory(path) ? name
                                  : name.substr(0, Path(PlainName(path)).stem().string().size());
  };
  std::string name = stem(entry).substr(0, 90);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c >= 128 || (std::isalnum(c) == 0 && c != '-'); }, '_');
  for (const TableProfile& other : earlier) {
    if (stem(other.source) == stem(entry))
      throw InputError("{} and {} are one table twice; move one away", other.source.string(),
                       entry.string());
    if (other.name == name) name += std::to_string(earlier.size() + 1);
  }
  return name;
}

std::string ListOf(const TableProfile& table, Role role) {
  std::vector<std::string> names;
  for (const ColumnProfile& column : table.columns) {
    if (column.role == role) names.push_back(TomlString(column.reference));
  }
  return Join(names, ", ");
}

// `folder` is the tables', as seen from the schema.
std::string SectionOf(const TableProfile& table, const std::vector<TableProfile>& all,
                      const Path& folder) {
  std::string text = Format("\n[nodes.{}]  # {}\n", table.name, FormatCount(table.rows, "row"));
  for (const std::string& doubt : table.doubts) text += Format("# CHECK: {}\n", doubt);
  const auto add = [&](std::string_view key, const std::string& value) {
    if (!value.empty()) text += Format("{} = {}\n", key, value);
  };
  const auto name = [&](std::optional<size_t> column) {
    return TomlString(column ? table.columns[*column].reference : "none");
  };
  add("file", TomlString((folder / table.source.filename()).lexically_normal()));
  if (!table.id || ParseInteger(table.columns[*table.id].reference)) add("header", "true");
  add("id-column", name(table.id));
  std::vector<std::string> references;
  std::map<std::string, std::vector<std::string>> left_out;
  for (const ColumnProfile& column : table.columns) {
    if (column.role == Role::kLeftOut) left_out[column.reason].push_back(TomlString(column.name));
    if (column.refers_to) {
      references.push_back(
          Format("{} = \"{}\"", TomlString(column.reference), all[*column.refers_to].name));
    }
  }
  if (!references.empty()) add("references", Format("{{ {} }}", Join(references, ", ")));
  std::vector<std::string> earlier;
  earlier.reserve(table.time_from.size());
  for (const size_t column : table.time_from) earlier.push_back(name(column));
  add("time-from", earlier.size() > 1 ? "[" + Join(earlier, ", ") + "]" : Join(earlier, ""));
  if (earlier.empty()) add("time-column", name(table.time));
  if (table.clock) add("clock-column", name(table.clock));
  add("feature-columns", Format("[{}]", ListOf(table, Role::kNumber)));
  for (const auto& [key, role] :
       {std::pair("categorical-columns", Role::kCategory), {"date-columns", Role::kDate}}) {
    if (const std::string list = ListOf(table, role); !list.empty()) add(key, "[" + list + "]");
  }
  if (const std::string column = ListOf(table, Role::kText); !column.empty())
    add("text-column", column + "  # `mqgnn encode` makes features of it");
  for (const ColumnProfile& column : table.columns) {
    if (column.role == Role::kKnown)
      add(ToLower(column.name).find("label") != std::string::npos ? "label-column" : "split-column",
          TomlString(column.reference));
  }
  for (const auto& [reason, names] : left_out)
    text += Format("# Left out ({}): {}\n", reason, Join(names, ", "));
  return text;
}

void MarkLoneTables(std::vector<TableProfile>& tables) {
  std::vector<bool> joined(tables.size(), tables.size() == 1);
  for (size_t at = 0; at < tables.size(); ++at) {
    for (const ColumnProfile& column : tables[at].columns) {
      if (column.refers_to && *column.refers_to != at)
        joined[at] = joined[*column.refers_to] = true;
    }
  }
  for (size_t at = 0; at < tables.size(); ++at) {
    if (joined[at]) continue;
    tables[at].doubts.emplace_back(
        "No other table is joined to it. If a column has a key under another name, add it to its "
        "table's references.");
  }
}

struct SchemaJob {
  void Declare(Options& options) {
    options
        .Text("FOLDER", "DIR", input,
              "With a CSV or Parquet file, or a folder of them, for each table")
        .required = true;
    options.Text("-o,--output", "FILE", output, "The schema to write").required = true;
    options.Flag("--overwrite", overwrite, "Replace a draft that is already there");
    options.Choice("--decimal", reading.decimal, {"auto", "point", "comma"},
                   "The decimal mark in the tables");
    options.Text("--encoding", "NAME", stream.encoding,
                 "The encoding of text that is not UTF-8 or UTF-16, such as windows-1252");
    options.Size("--memory", memory, int64_t{64} << 20,
                 "The most memory to use; auto is three quarters of what is free");
  }

  void CheckOutput() const {
    if (!fs::exists(output)) return;
    if (!overwrite)
      throw InputError("{} already exists; choose another name or pass --overwrite", output);
    if (!fs::is_regular_file(output) || !MappedFile(output).text().starts_with(kDraftTitle))
      throw InputError("{} is no draft of mqgnn; choose another name", output);
  }

  std::string input;
  std::string output;
  bool overwrite = false;
  ReadOptions reading;
  StreamOptions stream;
  std::optional<int64_t> memory;
};

}  // namespace

int RunSchema(const Arguments& arguments) {
  SchemaJob job;
  Options options("schema", "Draft the schema of a folder of tables: keys, times and columns.",
                  "  mqgnn schema tables -o schema.toml\n"
                  "  mqgnn partition --schema schema.toml -o dataset");
  job.Declare(options);
  if (!options.Parse(arguments)) return 0;
  if (!fs::is_directory(job.input)) throw InputError("{} is no folder", job.input);
  job.CheckOutput();
  StagedOutput::Probe(job.output);
  const Path home = fs::absolute(job.output).parent_path();
  Workspace workspace = Workspace::Within(job.memory.value_or(AvailableMemory() / 4 * 3),
                                          UsableCores(), home, job.stream);
  workspace.open_arrow = LoadArrowTable;
  std::vector<TableProfile> tables;
  std::string text = Format(
      "{} Read it, above all the lines with CHECK.\n# A model sees all listed columns of a row "
      "from "
      "the row's time on, so take out those that were filled in later.\n",
      kDraftTitle);
  for (const Path& entry : ListFolder(job.input)) {
    if (NamesTable(entry)) {
      tables.push_back(ProfileTable(TypeNameOf(entry, tables), entry, {workspace, job.reading}));
    } else if (entry.extension() != ".toml") {
      text += Format("# Not read: {}\n", TomlString(entry.filename()));
    }
  }
  if (tables.empty()) throw InputError("{} has no .csv or .parquet file", job.input);
  FindKeys(tables, workspace);
  FindRoles(tables);
  MarkLoneTables(tables);
  int64_t references = 0;
  int64_t doubts = 0;
  for (const TableProfile& table : tables) {
    text += SectionOf(table, tables, fs::relative(job.input, home));
    references += std::ranges::count_if(
        table.columns, [](const ColumnProfile& column) { return column.refers_to.has_value(); });
    doubts += std::ssize(table.doubts);
  }
  job.CheckOutput();
  WriteFileAtomically(job.output, text);
  if (references == 0)
    LogWarning(R"(found no key that another table has; add references = {{ COLUMN = "TABLE" }})");
  LogInfo("wrote {}, with {}, {} and {} to check", job.output,
          FormatCount(std::ssize(tables), "table"), FormatCount(references, "reference"),
          FormatCount(doubts, "line"));
  if (options.json())
    PrintLine(Format(R"({{"tables":{},"references":{},"checks":{}}})", tables.size(), references,
                     doubts));
  return 0;
}

}  // namespace mqgnn
