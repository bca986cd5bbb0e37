#pragma once

#include <toml++/toml.h>

#include <string>

namespace mqgnn {

// Errors name the file and line.
toml::table ReadToml(const std::string& file);

// A value as it would be typed on the command line; a list is joined by commas.
std::string ValueText(const toml::node& node, const std::string& where);

}  // namespace mqgnn
