#include "common/base/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/config_file.h"
#include "common/base/error.h"
#include "common/base/program.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

using Option = Options::Option;

void Set(Option& option, const std::string& text, const std::string& where) {
  try {
    option.set(text);
  } catch (const InputError& error) {
    throw InputError("{} is \"{}\"; {}", where, text, error.what());
  }
  option.given = true;
}

std::string LongName(const Option& option) { return SplitText(option.name, ',').back(); }

std::string DefaultText(const Options::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* integer = std::get_if<int64_t>(&value)) return Format("{}", *integer);
  if (const auto* number = std::get_if<double>(&value)) return Format("{:g}", *number);
  return "";
}

void Declare(CLI::App& app, Option& option, bool lists_all) {
  std::string help = option.help;
  const std::string preset = DefaultText(option.get());
  if (!preset.empty()) help += Format(" (default: {})", preset);
  if (option.required) help += " (required)";
  const auto set = [&option](const std::string& text) { Set(option, text, LongName(option)); };
  CLI::Option* declared =
      option.placeholder.empty()
          ? app.add_flag_function(
                option.name, [set](int64_t count) { set(count > 0 ? "true" : "false"); }, help)
          : app.add_option_function<std::string>(option.name, set, help)
                ->type_name(option.name.starts_with('-') ? option.placeholder : "")
                ->take_last();
  using enum Options::Listing;
  if (option.help.empty() || (option.listing == kOnRequest && !lists_all)) {
    declared->group("");
  } else if (!option.group.empty()) {
    declared->group(option.listing == kFirst ? "Most used" : option.group);
  }
}

void ApplyConfig(const std::string& file, std::vector<Option>& options) {
  std::set<std::string> seen;
  for (const ConfigEntry& entry : ReadConfigFile(file)) {
    std::string key = ToLower(entry.key);
    std::ranges::replace(key, '_', '-');
    if (!seen.insert(key).second) throw InputError("{}:{}: {} is set twice", file, entry.line, key);
    const auto option = std::ranges::find(options, key, &Options::KeyOf);
    if (option == options.end()) {
      throw InputError("{}:{}: unknown key \"{}\"; the keys are the option names in --help", file,
                       entry.line, entry.key);
    }
    if (!option->given) Set(*option, entry.value, Format("{}:{}: {}", file, entry.line, entry.key));
  }
}

}  // namespace

int64_t RequireInteger(const std::string& text, int64_t least, int64_t most) {
  const std::optional<int64_t> value = ParseInteger(text);
  if (value && *value >= least && *value <= most) return *value;
  if (most == kLargestInteger) throw InputError("expected a whole number of at least {}", least);
  throw InputError("expected a whole number from {} to {}", least, most);
}

Options::Options(std::string command, std::string summary, std::string examples)
    : command_(std::move(command)), summary_(std::move(summary)), examples_(std::move(examples)) {}

std::string Options::KeyOf(const Option& option) {
  const std::string name = LongName(option);
  return ToLower(name.substr(name.find_first_not_of('-')));
}

void Options::Group(std::string title, Scope scope) {
  group_ = std::move(title);
  scope_ = scope;
}

Option& Options::Add(Option option) {
  option.group = group_;
  option.scope = scope_;
  option.preset = option.get();
  return options_.emplace_back(std::move(option));
}

Option& Options::Flag(std::string name, bool& value, std::string help) {
  const auto set = [&value](const std::string& text) {
    if (text != "true" && text != "false") throw InputError("expected true or false");
    value = text == "true";
  };
  return Add({std::move(name), "", std::move(help), set, [&value] { return value; }});
}

Option& Options::Text(std::string name, std::string placeholder, std::string& value,
                      std::string help) {
  const auto set = [&value](const std::string& text) {
    if (text.empty()) throw InputError("expected a value");
    value = text;
  };
  const auto get = [&value] { return value.empty() ? Value() : value; };
  return Add({std::move(name), std::move(placeholder), std::move(help), set, get});
}

Option& Options::Pick(std::string name, const std::vector<std::string>& names,
                      const std::function<void(size_t)>& take, std::function<Value()> get,
                      std::string help) {
  const auto set = [names, take](const std::string& text) {
    const auto found = std::ranges::find(names, text);
    if (found == names.end()) throw InputError("expected {}", Join(names, " or "));
    take(found - names.begin());
  };
  return Add({std::move(name), Join(names, "|"), std::move(help), set, std::move(get)});
}

Option& Options::Choice(std::string name, std::string& value,
                        const std::vector<std::string>& choices, std::string help) {
  return Pick(
      std::move(name), choices, [&value, choices](size_t at) { value = choices[at]; },
      [&value] { return value; }, std::move(help));
}

Option& Options::Integer(std::string name, int64_t& value, int64_t least, int64_t most,
                         std::string help) {
  const auto set = [&value, least, most](const std::string& text) {
    value = RequireInteger(text, least, most);
  };
  // A default outside the range stands for "not set".
  const auto get = [&value, least] { return value < least ? Value() : value; };
  return Add({std::move(name), "N", std::move(help), set, get});
}

Option& Options::AutoInteger(std::string name, std::optional<int64_t>& value, int64_t least,
                             int64_t most, std::string help) {
  const auto set = [&value, least, most](const std::string& text) {
    value = text == "auto" ? std::nullopt : std::optional(RequireInteger(text, least, most));
  };
  const auto get = [&value] { return value ? Value(*value) : "auto"; };
  return Add({std::move(name), "auto|N", std::move(help), set, get});
}

Option& Options::Number(std::string name, double& value, double least, double most,
                        std::string help) {
  const auto set = [&value, least, most](const std::string& text) {
    const double number = ParseNumber(text).value_or(NAN);
    if (std::isnan(number) || number < least || number > most) {
      throw InputError("expected a number from {:g} to {:g}", least, most);
    }
    value = number;
  };
  return Add({std::move(name), "X", std::move(help), set, [&value] { return value; }});
}

Option& Options::Size(std::string name, std::optional<int64_t>& bytes, int64_t least,
                      std::string help) {
  const auto set = [&bytes, least](const std::string& text) {
    bytes = ParseSize(text);
    if (text != "auto" && bytes.value_or(-1) < least) {
      throw InputError("expected auto, or a size{} such as 512M or 8G",
                       least > 0 ? Format(" of at least {},", FormatBytes(least)) : "");
    }
  };
  const auto get = [&bytes] { return bytes ? Value(*bytes) : "auto"; };
  return Add({std::move(name), "auto|SIZE", std::move(help), set, get});
}

Option& Options::Integers(std::string name, std::vector<int>& values, int least, std::string help) {
  const auto set = [&values, least](const std::string& text) {
    if (text.empty()) throw InputError("expected at least one number");
    values.clear();
    for (const std::string& piece : SplitText(text, ',')) {
      values.push_back(static_cast<int>(RequireInteger(piece, least, INT32_MAX)));
    }
  };
  const auto get = [&values] { return values.empty() ? Value() : Join(values, ","); };
  return Add({std::move(name), "N,N...", std::move(help), set, get});
}

Arguments Options::TakeRest(const Arguments& arguments) const {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-') && *word != "--") {
    const bool takes_value =
        *word == "--config" || std::ranges::any_of(options_, [&](const Option& option) {
          return !option.placeholder.empty() && LongName(option) == *word;
        });
    if (++word != arguments.end() && takes_value) ++word;
  }
  rest_->assign(word, arguments.end());
  return {arguments.begin(), word};
}

bool Options::Parse(const Arguments& arguments, bool silent) {
  Group("General");
  Flag("--json", json_, "Print the result as one JSON object on standard output").saved = false;
  std::string config;
  Text("--config", "FILE", config, "Read options from a TOML file; the command line wins");
  Option file = std::move(options_.back());
  options_.pop_back();
  Arguments words = rest_ == nullptr ? arguments : TakeRest(arguments);
  const bool lists_all = std::ranges::count(words, "--help-all") > 0;
  CLI::App app(summary_, "mqgnn " + command_);
  app.get_formatter()->column_width(34);
  app.set_help_flag();
  for (const bool first : {true, false}) {
    for (Option& option : options_) {
      if (first == (option.listing == Listing::kFirst || !option.name.starts_with('-')))
        Declare(app, option, lists_all);
    }
  }
  Declare(app, file, lists_all);
  app.set_version_flag("--version", VersionText())->group(group_);
  app.set_help_flag("-h,--help,--help-all", "List the options; the last also those for benchmarks")
      ->group(group_);
  std::ranges::reverse(words);  // CLI11 reads from the back.
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    if (!silent) PrintLine(Format("{}\n\nExamples:\n{}", Trim(app.help()), examples_));
    return false;
  } catch (const CLI::CallForVersion&) {
    if (!silent) PrintLine(VersionText());
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `mqgnn {} --help`", error.what(), command_);
  }
  if (!config.empty()) ApplyConfig(config, options_);
  for (const Option& option : options_) {
    if (option.required && !option.given) {
      throw InputError("{} is missing; see `mqgnn {} --help`", LongName(option), command_);
    }
  }
  return true;
}

const Option* Options::Find(const std::string& key) const {
  const auto option = std::ranges::find(options_, key, &Options::KeyOf);
  return option == options_.end() ? nullptr : &*option;
}

Option* Options::Find(const std::string& key) {
  return const_cast<Option*>(std::as_const(*this).Find(key));
}

bool Options::Given(const std::string& key) const {
  return Find(key) != nullptr && Find(key)->given;
}

bool Options::Inherited(const std::string& key) const { return Given(key) && Find(key)->inherited; }

void Options::Give(const std::string& key, const std::string& text) {
  if (Find(key) == nullptr) throw InputError("there is no option --{}", key);
  Set(*Find(key), text, LongName(*Find(key)));
}

void Options::Inherit(const std::string& key, const std::string& text, const std::string& where) {
  Option* option = Find(key);
  if (option == nullptr || option->given) return;
  Set(*option, text, Format("{}: {}", where, key));
  option->inherited = true;
}

std::string Options::TextOf(const std::string& key) const {
  const Value value = Find(key)->get();
  if (const auto* number = std::get_if<double>(&value)) return Format("{}", *number);
  const auto* flag = std::get_if<bool>(&value);
  return flag != nullptr ? Format("{}", *flag) : DefaultText(value);
}

std::map<std::string, std::string> Options::Shared() const {
  std::map<std::string, std::string> shared;
  for (const Option& option : options_) {
    if (option.scope >= Scope::kJob) shared[KeyOf(option)] = TextOf(KeyOf(option));
  }
  return shared;
}

void Options::RefuseUnless(bool applies, const std::string& complaint) const {
  if (applies) return;
  for (const std::string& word : SplitText(complaint, ' ')) {
    if (word == "and") continue;
    if (!word.starts_with("--")) return;
    const Option& option = *Find(word.substr(2, word.find(',') - 2));
    if (option.get() != option.preset) throw InputError("{}", complaint);
  }
}

std::string Options::ToToml() const {
  std::string text;
  for (const Option& option : options_) {
    if (option.saved) text += ConfigLine(KeyOf(option), option.get());
  }
  return text;
}

}  // namespace mqgnn
