// Tells a result, which may be overwritten, from a user's own file.

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/base/npy.h"
#include "common/base/text.h"
#include "trainer/infer/results/result_file.h"

namespace mqgnn {
namespace {

// A user may have added columns of their own to a result.
bool HasOnlyResultColumns(std::string_view text) {
  std::vector<std::string> names(1);
  for (bool quoted = false; const char c : text) {
    if (c == '\n' && !quoted) break;
    quoted ^= c == '"';
    if (c == ',' && !quoted)
      names.emplace_back();
    else if (c != '"')
      names.back() += c;
  }
  const auto is_numbered = [](const std::string& name) {
    return name.starts_with("p_") || (name.starts_with('d') && ParseInteger(name.substr(1)));
  };
  const auto numbered = std::ranges::find_if(names, is_numbered);
  if (!std::all_of(numbered, names.end(), is_numbered)) return false;
  const std::string start = Join(std::vector(names.begin(), numbered), ",");
  if (start == "id" || start == "id,type") return numbered != names.end() && *numbered == "d0";
  const bool pairs = start.starts_with("source,target,");
  const std::string rest = start.substr(pairs ? 14 : start.starts_with("id,") ? 3 : start.size());
  return rest == "prediction" || rest == "prediction,score" ||
         (pairs && (rest == "score" || rest == "rank,score" || rest == "relation,score"));
}

bool MayBeReplaced(const Path& file) {
  const MappedFile mapped(file);
  const std::string_view text = mapped.text();
  if (text.empty()) return true;
  const ResultFormat format = FormatOfResult(file, ResultKind::kVectors);
  if (format == ResultFormat::kNpy) return IsResultArray(text);
  if (format == ResultFormat::kCsv) return HasOnlyResultColumns(text);
  if (format == ResultFormat::kWord2vec) {
    const std::vector<std::string> lines = SplitText(text.substr(0, 1 << 20), '\n');
    const std::vector<std::string> sizes = SplitText(lines.empty() ? "" : lines[0], ' ');
    return lines.size() > 1 && sizes.size() == 2 &&
           ParseInteger(sizes[0]) == std::ranges::count(text, '\n') - 1 &&
           ParseInteger(sizes[1]) == std::ranges::count(lines[1], ' ');
  }
  // Parquet ends with its footer, the footer's length, and four letters. The schema comes first.
  uint32_t footer = 0;
  if (text.size() >= 8) std::memcpy(&footer, &text[text.size() - 8], sizeof(footer));
  return footer + size_t{8} <= text.size() &&
         text.substr(text.size() - 8 - footer, 64).find(kParquetSchemaName) !=
             std::string_view::npos;
}

}  // namespace

void RequireReplaceable(const Path& file, bool overwrite) {
  if (!std::filesystem::exists(file)) return;
  if (!std::filesystem::is_regular_file(file))
    throw InputError("{} exists and is not a plain file; choose another name", file.string());
  if (!overwrite)
    throw InputError("{} already exists; choose another name or pass --overwrite", file.string());
  if (!MayBeReplaced(file))
    throw InputError("{} is an input, or no result of mqgnn; choose another name", file.string());
}

}  // namespace mqgnn
