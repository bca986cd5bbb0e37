#pragma once

#include "model_server/question.h"

// The bodies of replies.
namespace mqgnn {

// From a row for each example. Throws unless those are finite.
std::string AnswerText(const Question& question, const Deployment& deployment,
                       std::span<const float> rows);

// For GET /v1/model.
std::string DescriptionOf(const Deployment& deployment);

std::string JsonString(std::string_view text);

}  // namespace mqgnn
