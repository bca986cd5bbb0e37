#include "partition/readers/table.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr int kMostTitleRows = 50;

bool Matches(std::string_view name, const ColumnQuery& query) {
  return std::ranges::count(query.names, ToLower(name)) > 0;
}

}  // namespace

ColumnQuery ColumnQuery::For(std::string option, const std::string& given,
                             std::vector<std::string> usual) {
  if (!given.empty()) usual = {ToLower(given)};
  return {.names = std::move(usual), .option = std::move(option), .chosen = !given.empty()};
}

Table::Table(const Path& path, const std::vector<ColumnQuery>& required) : reader_(path) {
  for (const char delimiter : {',', ';', '\t'}) {
    if (FindHeader(delimiter, required)) {
      for (size_t column = 0; column < header_.size(); ++column) Text(column);
      return;
    }
  }
  reader_.Rewind(',');
  if (!reader_.Next()) throw InputError("{} is empty", name());
  std::vector<std::string> wanted;
  std::vector<std::string> options;
  for (const ColumnQuery& query : required) {
    wanted.push_back(Format("a column called {}", Join(query.names, " or ")));
    options.push_back(query.option);
  }
  throw InputError(
      "{} has no header with {}; its first row is \"{:.200}\"; add a header, or pass {}", name(),
      Join(wanted, ", and "), Join(reader_.fields(), ","), Join(options, " and "));
}

bool Table::FindHeader(char delimiter, const std::vector<ColumnQuery>& required) {
  reader_.Rewind(delimiter);
  const auto is_present = [&](const ColumnQuery& query) {
    return std::ranges::any_of(reader_.fields(), [&](auto name) { return Matches(name, query); });
  };
  try {
    for (int row = 0; row <= kMostTitleRows && reader_.Next(); ++row) {
      if (!std::ranges::all_of(required, is_present)) continue;
      header_.assign(reader_.fields().begin(), reader_.fields().end());
      delimiter_ = delimiter;
      header_line_ = reader_.line();
      return true;
    }
  } catch (const InputError&) {
    return false;  // The quotes make no sense with this delimiter.
  }
  return false;
}

std::optional<size_t> Table::Find(const ColumnQuery& query) const {
  std::optional<size_t> found;
  for (size_t column = 0; column < header_.size(); ++column) {
    if (!Matches(header_[column], query)) continue;
    if (found) {
      throw InputError(R"({}:{}: both "{}" and "{}" could be meant; rename one, or pass {})",
                       name(), header_line_, header_[*found], header_[column], query.option);
    }
    found = column;
  }
  if (!found && query.chosen) {
    throw InputError("{} has no column \"{}\", which {} names; its columns are {:.400}", name(),
                     query.names[0], query.option, Join(header_, ", "));
  }
  return found;
}

bool Table::Next() {
  if (!reader_.Next()) return false;
  const std::span cells = reader_.fields();
  if (cells.size() < header_.size() ||
      !std::ranges::all_of(cells.subspan(header_.size()), &std::string_view::empty)) {
    throw InputError("{}: the row has {}, but the header on line {} has {}", Where(),
                     FormatCount(std::ssize(cells), "field"), header_line_, header_.size());
  }
  return true;
}

void Table::Rewind() {
  reader_.Rewind(delimiter_);
  while (reader_.Next() && reader_.line() < header_line_) {
  }
}

std::string_view Table::Text(size_t column) const {
  if (!IsUtf8(cell(column))) {
    throw InputError("{}: field {} is not valid UTF-8; save the file as UTF-8", Where(),
                     column + 1);
  }
  return cell(column);
}

}  // namespace mqgnn
