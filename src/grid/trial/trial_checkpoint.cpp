// What a finished trial leaves in a checkpoint. Its findings are always kept, because the next plan
// follows from them. Its fields are saved only if that is much cheaper than solving again.

#include "grid/planning/request.hpp"
#include "grid/trial/trial_bytes.hpp"

namespace fisherflow {
namespace {

// The cost of a save on a slow shared disk, in seconds, and the work that makes it worth while.
constexpr double cost_of_a_file = 0.01;
constexpr double cost_of_a_byte = 2e-9;
constexpr double work_per_save = 100.0;

const std::string findings_name = "findings";
const std::string fields_name = "fields";

Block mode_share(const char* name, const Model& model, const Layout& layout,
                 std::span<const double> values, std::size_t count, std::size_t mode) {
  return filled(grid_share(name, model, layout), values, Dimension{"mode", count}, mode);
}

void save_fields_if_cheap(const TrialJob& job, Trial& trial) {
  if (!job.checkpoint.is_active()) return;
  const auto arrays = static_cast<double>(2 * (job.frames.unsaved() + trial.modes.size()));
  const double cost =
      cost_of_a_file + cost_of_a_byte * sizeof(double) * arrays * count_points(job.plan);
  if (!trial.has_saved && job.comm.max(trial.seconds) < work_per_save * cost) return;
  std::vector<Block> blocks;
  if (const std::size_t count = trial.modes.size(); count > 0) {
    const Model& model = job.problem.model;
    const Layout layout(job.comm, model, job.plan);
    for (std::size_t k = 0; k < count; ++k) {
      blocks.push_back(mode_share("real", model, layout, trial.modes[k].real, count, k));
      blocks.push_back(mode_share("imaginary", model, layout, trial.modes[k].imaginary, count, k));
    }
  }
  job.checkpoint.save(job.comm, fields_name, job.frames.save(), blocks);
  job.checkpoint.discard(job.comm, trial_state_name);
}

Trial restore(const TrialJob& job, const std::string& findings) {
  Trial trial;
  unpack_bytes(findings, trial);
  trial.earlier_seconds = trial.seconds;
  const Model& model = job.problem.model;
  const Layout layout(job.comm, model, job.plan);
  for (std::size_t i = 0; i < job.plan.size(); ++i) trial.survey.axes.push_back(layout.axis(i));
  job.frames.set_shares(model, layout, Layout(job.comm, model, companion(job.plan)));
  const std::optional<std::string> index = job.checkpoint.find(fields_name);
  trial.lacks_modes = !index && !trial.modes.empty();
  if (!index) return trial;
  job.frames.restore(*index);
  for (std::size_t k = 0; k < trial.modes.size(); ++k) {
    const auto load = [&](const char* name) {
      return job.checkpoint.load(job.comm, fields_name,
                                 mode_share(name, model, layout, {}, trial.modes.size(), k));
    };
    trial.modes[k].real = load("real");
    trial.modes[k].imaginary = load("imaginary");
  }
  return trial;
}

}  // namespace

Trial run_or_restore_trial(const TrialJob& job) {
  if (const auto findings = job.checkpoint.find(findings_name)) return restore(job, *findings);
  job.checkpoint.stop_if_asked(job.comm);
  Trial trial = run_trial(job);
  if (job.checkpoint.is_active() && job.comm.rank() == 0) {
    job.checkpoint.keep(findings_name, pack_bytes(trial));
  }
  save_fields_if_cheap(job, trial);
  return trial;
}

void complete_fields(const TrialJob& job, Trial& trial) {
  const bool lacks_frames = job.frames.are_wanted() && job.frames.size() < trial.reports.size();
  if (!lacks_frames && !trial.lacks_modes) return;
  job.frames.discard();
  Trial again = run_trial(job);
  save_fields_if_cheap(job, again);
  trial.modes = std::move(again.modes);
  trial.earlier_seconds += again.earlier_seconds - trial.seconds;
}

}  // namespace fisherflow
