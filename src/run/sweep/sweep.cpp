#include "run/sweep/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

/// Begins the failure of a point whose values the command refused only once it was under way.
const std::string refusal = "bad input: ";

constexpr std::size_t most_rows = 20;

/// Some neighbouring ranks, with a communicator of their own. Construction is collective.
class Team {
 public:
  Team(const Communicator& comm, std::size_t teams)
      : number_(static_cast<std::size_t>(comm.rank()) * teams / comm.size()) {
    MPI_Comm_split(comm.raw(), static_cast<int>(number_), 0, &raw_);
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { MPI_Comm_free(&raw_); }

  [[nodiscard]] Communicator comm() const { return Communicator(raw_); }
  [[nodiscard]] std::size_t number() const { return number_; }

 private:
  std::size_t number_;
  MPI_Comm raw_ = MPI_COMM_NULL;
};

/// Each point is a run of its own, whose result in the checkpoint's folder says that it is done.
class Sweeper {
 public:
  Sweeper(const Communicator& comm, const Command& command, const Invocation& invocation,
          const std::string& text, const Case& input, const Sweep& sweep, const Progress& progress)
      : comm_(comm),
        command_(command),
        invocation_(invocation),
        text_(text),
        input_(input),
        sweep_(sweep),
        progress_(progress),
        destination_(comm, invocation, input, output_path(invocation)) {
    const Part part = invocation.part.value_or(Part{});
    for (std::size_t point = part.number - 1; point < sweep.points(); point += part.count) {
      sources_.push_back({point, destination_.folder().path() / fmt::format("point.{}", point)});
    }
  }

  Outcome run() {
    return destination_.fill([&](const Checkpoint& checkpoint) {
      check_points(checkpoint);
      run_points(checkpoint);
      Outcome outcome;
      comm_.agree([&] {
        if (comm_.rank() == 0) outcome = publish();
      });
      outcome.failure = comm_.broadcast(outcome.failure);
      return outcome;
    });
  }

 private:
  [[nodiscard]] Case case_of(std::size_t point) const {
    std::vector<std::string> overrides = invocation_.overrides;
    std::ranges::move(sweep_.overrides(point), std::back_inserter(overrides));
    return parse_case(text_, invocation_.case_path, overrides);
  }

  /// So that a value that cannot work is refused before hours are spent on the others.
  void check_points(const Checkpoint& checkpoint) const {
    comm_.agree([&] {
      for (std::size_t k = comm_.rank(); k < sources_.size(); k += comm_.size()) {
        if (fs::exists(sources_[k].file)) continue;
        checkpoint.stop_if_asked(Communicator::self());
        const std::size_t point = sources_[k].point;
        try {
          static_cast<void>(pose_problem(command_, case_of(point)));
        } catch (const InputError& error) {
          throw InputError(
              fmt::format("{} (at the sweep's point {})", error.what(), sweep_.describe(point)));
        }
      }
    });
  }

  void run_points(const Checkpoint& checkpoint) {
    const auto ranks = static_cast<std::size_t>(comm_.size());
    const std::size_t teams =
        std::max<std::size_t>(std::min(ranks / sweep_.ranks_per_point, sources_.size()), 1);
    if (teams == ranks) {
      static_cast<void>(share_tasks(comm_, std::vector(sources_.size(), 1.0), [&](std::size_t k) {
        run_point(Communicator::self(), k, checkpoint);
        return std::string();
      }));
      return;
    }
    const Team team(comm_, teams);
    comm_.agree([&] {
      for (std::size_t k = team.number(); k < sources_.size(); k += teams) {
        run_point(team.comm(), k, checkpoint);
      }
    });
  }

  /// A lost node may have left a file that has its name but not its contents.
  static bool is_done(const Communicator& team, const fs::path& file) {
    bool opens = team.rank() == 0 && fs::exists(file);
    try {
      opens = opens && read_result_attributes(file).contains("status");
    } catch (const InputError&) {
      opens = false;
    }
    return team.max(opens ? 1.0 : 0.0) > 0.0;
  }

  void run_point(const Communicator& team, std::size_t k, const Checkpoint& checkpoint) {
    const auto& [point, path, group] = sources_[k];
    if (is_done(team, path)) return;
    checkpoint.stop_if_asked(team);
    const Stopwatch watch;
    const Case input = case_of(point);
    const Problem problem = pose_problem(command_, input);
    const std::string stage = fmt::format("point {} of {}", k + 1, sources_.size());
    const Progress progress = [&](std::string_view /*stage*/, double /*fraction*/) {
      progress_(stage, static_cast<double>(k) / static_cast<double>(sources_.size()));
    };
    ResultFile file(team, path, true);
    Outcome outcome;
    try {
      outcome = execute(
          command_, {team, input, problem, file, progress, checkpoint.within(point_group(point))},
          file);
    } catch (const InputError& error) {
      outcome.failure = refusal + error.what();
    }
    std::vector<Attribute> attributes =
        root_attributes(command_.name, input.text, team.size(), outcome.failure);
    attributes.push_back({"parameters", sweep_.describe(point)});
    attributes.push_back({"report", team.broadcast(outcome.report)});
    attributes.push_back({"seconds", team.max(watch.seconds())});
    file.publish(attributes);
    destination_.folder().discard_own_states();
  }

  /// If no point got past its input, the fault is the case's.
  void reject_if_all_refused(const PointAttributes& points) const {
    const std::string lead = status_text(refusal);
    const auto is_refused = [&](const PointSource& source) {
      return points[source.point].at("status").starts_with(lead);
    };
    if (sources_.size() < sweep_.points() || !std::ranges::all_of(sources_, is_refused)) return;
    throw InputError(points.front().at("status").substr(lead.size()));
  }

  [[nodiscard]] Record parameters_record() const {
    Record record{"parameters", {{"combine", sweep_.combine}}};
    for (std::size_t i = 0; i < sweep_.names.size(); ++i) {
      const std::span<const double> row = sweep_.values.row(i);
      record.datasets.push_back(
          {sweep_.names[i], {{"point", row.size()}}, std::vector(row.begin(), row.end())});
    }
    return record;
  }

  [[nodiscard]] std::string table(const PointAttributes& points) const {
    std::vector<TextRow> rows{join_cells({{"point"}, sweep_.names, {"seconds", "status"}})};
    for (const PointSource& source :
         std::span(sources_).first(std::min(most_rows, sources_.size()))) {
      TextRow& row = rows.emplace_back(TextRow{std::to_string(source.point)});
      for (std::size_t i = 0; i < sweep_.names.size(); ++i) {
        row.push_back(fmt::format("{:.7g}", sweep_.values(i, source.point)));
      }
      const auto& attributes = points[source.point];
      row.push_back(fmt::format("{:.2g}", std::stod(attributes.at("seconds"))));
      row.emplace_back(attributes.at("status") == "complete" ? "complete" : "failed");
    }
    const std::size_t hidden = sources_.size() + 1 - rows.size();
    return format_table(rows) + (hidden == 0 ? "" : fmt::format("and {} more\n", hidden));
  }

  Outcome publish() {
    const PointAttributes points = read_points(sweep_.points(), sources_);
    reject_if_all_refused(points);
    ResultFile file(Communicator::self(), destination_.path(), destination_.may_replace(),
                    destination_.folder().path());
    file.write("/", sweep_record(points));
    file.write("/sweep", parameters_record());
    for (const PointSource& source : sources_) {
      file.copy(source.file, source.group, point_group(source.point));
    }
    const std::string failure = describe_failed_points(points);
    std::vector<Attribute> attributes =
        root_attributes(command_.name, input_.text, comm_.size(), failure);
    attributes.push_back({"fingerprint", destination_.fingerprint()});
    file.publish(attributes);
    return {table(points) + wrote_line(destination_.path(), failure), failure};
  }

  const Communicator& comm_;
  const Command& command_;
  const Invocation& invocation_;
  const std::string& text_;
  const Case& input_;
  const Sweep& sweep_;
  const Progress& progress_;
  Destination destination_;
  std::vector<PointSource> sources_;
};

}  // namespace

Outcome run_sweep(const Communicator& comm, const Command& command, const Invocation& invocation,
                  const std::string& text, const Case& input, const Sweep& sweep,
                  const Progress& progress) {
  return Sweeper(comm, command, invocation, text, input, sweep, progress).run();
}

}  // namespace fisherflow
