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

void Declare(CLI::App& app, Option& option) {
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
  if (option.help.empty()) declared->group("");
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

Option& Options::Add(Option option) { return options_.emplace_back(std::move(option)); }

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

Option& Options::Choice(std::string name, std::string& value,
                        const std::vector<std::string>& choices, std::string help) {
  const auto set = [&value, choices](const std::string& text) {
    if (std::ranges::find(choices, text) == choices.end()) {
      throw InputError("expected {}", Join(choices, " or "));
    }
    value = text;
  };
  return Add({std::move(name), Join(choices, "|"), std::move(help), set, [&] { return value; }});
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
  Flag("--json", json_, "Print the result as one JSON object on standard output").saved = false;
  CLI::App app(summary_, "mqgnn " + command_);
  app.get_formatter()->column_width(34);
  for (Option& option : options_) Declare(app, option);
  std::string config;
  app.add_option("--config", config, "Read options from a TOML file; the command line wins")
      ->type_name("FILE");
  app.set_version_flag("--version", VersionText());

  Arguments words = rest_ == nullptr ? arguments : TakeRest(arguments);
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

bool Options::Has(const std::string& key) const {
  return std::ranges::count(options_, key, &Options::KeyOf) > 0;
}

bool Options::Given(const std::string& key) const {
  const auto option = std::ranges::find(options_, key, &Options::KeyOf);
  return option != options_.end() && option->given;
}

void Options::Inherit(const std::string& key, const std::string& text, const std::string& where) {
  const auto option = std::ranges::find(options_, key, &Options::KeyOf);
  if (option == options_.end() || option->given) return;
  Set(*option, text, Format("{}: {}", where, key));
  option->inherited = true;
}

bool Options::Inherited(const std::string& key) const {
  const auto option = std::ranges::find(options_, key, &Options::KeyOf);
  return option != options_.end() && option->inherited;
}

std::string Options::TextOf(const std::string& key) const {
  const Value value = std::ranges::find(options_, key, &Options::KeyOf)->get();
  const auto* flag = std::get_if<bool>(&value);
  return flag != nullptr ? Format("{}", *flag) : DefaultText(value);
}

std::string Options::ToToml() const {
  std::string text;
  for (const Option& option : options_) {
    if (option.saved) text += ConfigLine(KeyOf(option), option.get());
  }
  return text;
}

}  // namespace mqgnn
