#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/communicator.hpp"

namespace fisherflow {

/// Does the task of a given number on one rank, without communicating, and returns its result.
using Task = std::function<std::string(std::size_t number)>;

/// Runs tasks 0 to `costs.size() - 1`, each once. A rank that falls idle takes the costliest that
/// is left, and of equal costs the first. Only the order of the costs matters. Collective.
///
/// @return every task's bytes, by number, on every rank.
/// @throws what a task threw, on every rank. No further task starts after one has thrown, so a
///         failure that should spare the others belongs in the task's result.
[[nodiscard]] std::vector<std::string> share_tasks(const Communicator& comm,
                                                   std::span<const double> costs, const Task& task);

/// The same, but a task that an earlier run finished is not run again.
///
/// @param checkpoint  one that no other pool uses, unless `name` tells their tasks apart
/// @param name        says which work a task is; by default its number
/// @throws Stopped, on every rank.
[[nodiscard]] std::vector<std::string> share_tasks(
    const Communicator& comm, std::span<const double> costs, const Task& task,
    const Checkpoint& checkpoint, const std::function<std::string(std::size_t number)>& name = {});

}  // namespace fisherflow
