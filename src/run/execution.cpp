#include "run/execution.hpp"

#include <fmt/format.h>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/version.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {
namespace {

constexpr std::int64_t format_version = 1;

}  // namespace

void blame(const Case& input, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(input.name + ':')) throw;
    throw InputError(fmt::format("{}: {}", input.name, error.what()));
  }
}

Problem pose_problem(const Command& command, const Case& input) {
  Problem problem;
  blame(input, [&] {
    const bool has_model = input.has("model");
    if (command.computes() && (has_model ? command.run : command.run_without_model) == nullptr) {
      throw InputError(has_model ? fmt::format("{} needs a case without [model]", command.name)
                                 : "the table [model] is missing");
    }
    if (!has_model) return;
    problem = make_problem(input);
    // Refuses a model that cannot be projected, before any work is done.
    if (command.projects) static_cast<void>(describe_projection(problem, input.members.back()));
  });
  return problem;
}

Outcome execute(const Command& command, const Context& context, ResultFile& file) {
  const auto run = context.input.has("model") ? command.run : command.run_without_model;
  Outcome outcome;
  try {
    blame(context.input, [&] { outcome = run(context); });
  } catch (const NumericalError& error) {
    outcome.failure = error.what();
  } catch (const Stopped&) {
    file.abandon();
    throw;
  }
  if (!outcome.failure.empty()) outcome.failure += context.problem.model.stray_tail;
  return outcome;
}

std::string status_text(const std::string& failure) {
  return failure.empty() ? "complete" : "failed: " + failure;
}

std::vector<Attribute> root_attributes(std::string_view command, const std::string& case_text,
                                       int ranks, const std::string& failure) {
  return {
      {"format_version", format_version}, {"version", version()}, {"commit", commit()},
      {"command", std::string(command)},  {"case", case_text},    {"ranks", std::int64_t{ranks}},
      {"status", status_text(failure)}};
}

std::string wrote_line(const std::filesystem::path& path, const std::string& failure) {
  return fmt::format("wrote {}{}\n", path.string(), failure.empty() ? "" : ", which is incomplete");
}

}  // namespace fisherflow
