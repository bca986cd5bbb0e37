#include "common/base/config_file.h"

#include <toml++/toml.h>

#include <sstream>

#include "common/base/error.h"
#include "common/base/files.h"

namespace mqgnn {
namespace {

std::string ValueText(const toml::node& node, const std::string& where) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return Format("{}", integer->get());
  if (const auto* number = node.as_floating_point()) return Format("{}", number->get());
  if (const auto* flag = node.as_boolean()) return Format("{}", flag->get());
  if (const auto* list = node.as_array()) {
    std::vector<std::string> pieces;
    for (const toml::node& item : *list) pieces.push_back(ValueText(item, where));
    return Join(pieces, ",");
  }
  throw InputError("{} is a table or date; write each option as `key = value` at the top level",
                   where);
}

}  // namespace

std::vector<ConfigEntry> ReadConfigFile(const std::string& file) {
  const MappedFile content(file);
  if (content.text().find('\0') != std::string_view::npos) {
    throw InputError("{} is not UTF-8 text; save it as UTF-8", file);
  }
  toml::table table;
  try {
    table = toml::parse(content.text(), std::string_view(file));
  } catch (const toml::parse_error& error) {
    throw InputError("{}:{}: {}", file, error.source().begin.line, error.description());
  }
  std::vector<ConfigEntry> entries;
  for (const auto& [key, node] : table) {
    const int64_t line = node.source().begin.line;
    entries.push_back({.key = std::string(key.str()),
                       .value = ValueText(node, Format("{}:{}: \"{}\"", file, line, key.str())),
                       .line = line});
  }
  return entries;
}

std::string ConfigLine(const std::string& key, const Options::Value& value) {
  std::ostringstream text;
  if (const auto* flag = std::get_if<bool>(&value)) text << Format("{}", *flag);
  if (const auto* integer = std::get_if<int64_t>(&value)) text << Format("{}", *integer);
  if (const auto* number = std::get_if<double>(&value)) text << Format("{}", *number);
  if (const auto* string = std::get_if<std::string>(&value)) {
    text << toml::toml_formatter(toml::value(*string), toml::format_flags::allow_unicode_strings);
  }
  return text.view().empty() ? "" : Format("{} = {}\n", key, text.view());
}

}  // namespace mqgnn
