#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace mqgnn {

using Arguments = std::vector<std::string>;

// One command's options, read from the command line and from `--config FILE.toml`; the command line
// wins. Every command also gets `--help`, `--help-all`, `--version` and `--json`.
//
// A name is "--long", "-s,--long", or "NAME" for a positional argument. In a file its key is the
// long name without dashes in front, or the positional's name in lower case. The variables hold the
// defaults, and must outlive this object.
class Options {
 public:
  // A setting as it is written to a file. Nothing means that it is not set.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;

  // What a setting holds for, in a command that runs on ranks and can be resumed.
  enum class Scope : uint8_t {
    kRank,  // Each rank of each job may have its own.
    kKept,  // The same, but a resumed run keeps it unless it is given.
    kJob,   // Ranks must also agree on it.
    kRun,   // Nor may a resumed run change it.
  };
  enum class Listing : uint8_t { kFirst, kInGroup, kOnRequest };

  struct Option {
    Option& Usual() {
      listing = Listing::kFirst;
      return *this;
    }
    Option& ForBenchmarks() {
      listing = Listing::kOnRequest;
      return *this;
    }
    Option& For(Scope other) {
      scope = other;
      return *this;
    }
    Option& Fixed(const char* because) {
      why_fixed = because;
      return For(Scope::kRun);
    }

    std::string name;
    std::string placeholder;  // Stands for the value in the help. Empty for a flag.
    std::string help;         // Empty hides the option.
    std::function<void(const std::string&)> set;  // Throws InputError saying what it expects.
    std::function<Value()> get;
    bool required = false;
    bool saved = true;  // Whether ToToml lists it.
    bool given = false;
    bool inherited = false;
    std::string group;
    Listing listing = Listing::kInGroup;
    Scope scope = Scope::kRank;
    const char* why_fixed = nullptr;  // Follows the word "which".
    Value preset;
  };

  Options(std::string command, std::string summary, std::string examples);

  // The options that are added from now on are listed under this title, and have this scope.
  void Group(std::string title, Scope scope = Scope::kRank);

  // Each returns its option for adjustment, valid until the next one is added.
  Option& Add(Option option);
  Option& Flag(std::string name, bool& value, std::string help);
  Option& Text(std::string name, std::string placeholder, std::string& value, std::string help);
  Option& Choice(std::string name, std::string& value, const std::vector<std::string>& choices,
                 std::string help);
  template <class T>
  Option& Choice(std::string name, T& value, const std::vector<std::pair<std::string, T>>& choices,
                 std::string help) {
    std::vector<std::string> names(choices.size());
    std::ranges::transform(choices, names.begin(), &std::pair<std::string, T>::first);
    return Pick(
        std::move(name), names, [&value, choices](size_t at) { value = choices[at].second; },
        [&value, choices] {
          return std::ranges::find(choices, value, &std::pair<std::string, T>::second)->first;
        },
        std::move(help));
  }
  Option& Integer(std::string name, int64_t& value, int64_t least, int64_t most, std::string help);
  Option& AutoInteger(std::string name, std::optional<int64_t>& value, int64_t least, int64_t most,
                      std::string help);
  Option& Number(std::string name, double& value, double least, double most, std::string help);
  Option& Size(std::string name, std::optional<int64_t>& bytes, int64_t least, std::string help);
  Option& Integers(std::string name, std::vector<int>& values, int least, std::string help);

  // Stops parsing at the first word that is not an option, or at `--`, and stores the rest.
  void KeepRest(Arguments& rest) { rest_ = &rest; }

  // False if the user asked for the help or the version, which is then printed unless `silent`.
  // Throws InputError on bad usage.
  bool Parse(const Arguments& arguments, bool silent = false);

  // In place of Parse: gives one option its value.
  void Give(const std::string& key, const std::string& text);

  // Sets an option as an earlier run had it, unless it was given or is unknown. It then counts as
  // given too.
  void Inherit(const std::string& key, const std::string& text, const std::string& where);
  Option* Find(const std::string& key);  // Null if there is none.
  const Option* Find(const std::string& key) const;
  const std::vector<Option>& all() const { return options_; }
  bool Given(const std::string& key) const;
  bool Inherited(const std::string& key) const;
  // A default that depends on other settings, or on the data.
  template <class T>
  void Usually(const std::string& key, T& value, const std::type_identity_t<T>& usual) const {
    if (!Given(key)) value = usual;
  }
  std::string TextOf(const std::string& key) const;   // Its value, as it would be typed.
  std::map<std::string, std::string> Shared() const;  // By key: those that ranks must agree on.

  // An option that would do nothing is a mistake. Throws InputError with `complaint` if one of the
  // options that it starts with, as in "--p and --q are for node2vec", is not at its default.
  void RefuseUnless(bool applies, const std::string& complaint) const;

  bool json() const { return json_; }

  // The current value of every setting, as a file that `--config` accepts.
  std::string ToToml() const;

  static std::string KeyOf(const Option& option);

 private:
  Option& Pick(std::string name, const std::vector<std::string>& names,
               const std::function<void(size_t)>& take, std::function<Value()> get,
               std::string help);
  Arguments TakeRest(const Arguments& arguments) const;

  std::string command_;
  std::string summary_;
  std::string examples_;
  std::vector<Option> options_;
  std::string group_;
  Scope scope_ = Scope::kRank;
  Arguments* rest_ = nullptr;
  bool json_ = false;
};

inline constexpr int64_t kLargestInteger = std::numeric_limits<int64_t>::max();

// For custom options: reads an integer in [least, most], or throws saying so.
int64_t RequireInteger(const std::string& text, int64_t least, int64_t most);

}  // namespace mqgnn
