#include "fisherflow/core/checkpoint.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace fisherflow {

// A part's length stands before it, so that no text of a user's can make two names the same.
std::string Checkpoint::full_name(std::string_view name) const {
  return fmt::format("{}{}:{}", prefix_, name.size(), name);
}

Checkpoint Checkpoint::within(std::string_view part) const {
  Checkpoint inner = *this;
  if (is_active()) inner.prefix_ = full_name(part) + '/';
  return inner;
}

std::optional<std::string> Checkpoint::find(std::string_view name) const {
  return is_active() ? store_->find(full_name(name)) : std::nullopt;
}

std::string Checkpoint::once(const Communicator& comm, std::string_view name,
                             const Bytes& work) const {
  if (std::optional<std::string> found = find(name)) return std::move(*found);
  stop_if_asked(comm);
  std::string bytes = work();
  if (is_active() && comm.rank() == 0) keep(name, bytes);
  return bytes;
}

void Checkpoint::offer(const Communicator& comm, std::string_view name, const Bytes& state) const {
  if (!is_due(comm)) return;
  save(comm, name, state());
  stop_if_asked(comm);
}

bool Checkpoint::is_due(const Communicator& comm) const {
  return is_active() && comm.max(store_->is_due() || store_->is_stopping() ? 1.0 : 0.0) > 0.0;
}

void Checkpoint::keep(std::string_view name, std::string bytes) const {
  if (is_active()) store_->keep(full_name(name), std::move(bytes));
}

void Checkpoint::save(const Communicator& comm, std::string_view name, const std::string& bytes,
                      std::span<const Block> fields) const {
  if (is_active()) store_->save(comm, full_name(name), bytes, fields);
}

std::vector<double> Checkpoint::load(const Communicator& comm, std::string_view name,
                                     const Block& share) const {
  if (!is_active()) throw std::logic_error("no checkpoint holds the field " + share.name);
  return store_->load(comm, full_name(name), share);
}

void Checkpoint::discard(const Communicator& comm, std::string_view name) const {
  if (is_active()) store_->discard(comm, full_name(name));
}

void Checkpoint::stop_if_asked(const Communicator& comm) const {
  if (is_active() && comm.max(store_->is_stopping() ? 1.0 : 0.0) > 0.0) throw Stopped();
}

}  // namespace fisherflow
