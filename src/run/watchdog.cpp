#include "fisherflow/run/watchdog.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <mutex>

namespace fisherflow {
namespace {

struct Signal {
  int number = 0;
  const char* cause = "";
  double grace = 0.0;  ///< Seconds that the run gets to stop by itself.
};

/// Open MPI kills a rank two seconds after the launcher got SIGTERM, and nobody waits long after
/// Ctrl-C. SIGUSR1 is an early warning.
constexpr std::array signals{Signal{SIGUSR1, "on SIGUSR1", 10.0},
                             Signal{SIGTERM, "on SIGTERM", 1.0}, Signal{SIGINT, "on Ctrl-C", 1.5}};

constexpr std::chrono::milliseconds nap(20);

StopRequest stop_request;
std::atomic<int> last_signal = 0;

void on_signal(int number) {
  last_signal = number;
  stop_request.is_made = true;
}

void set_handlers(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const Signal& signal : signals) sigaction(signal.number, &action, nullptr);
}

const Signal* received() {
  const auto* found = std::ranges::find(signals, last_signal.load(), &Signal::number);
  return found == signals.end() ? nullptr : found;
}

/// The seconds before a time limit at which to ask for a stop: a tenth of it, within bounds.
double margin(double walltime) {
  return std::clamp(0.1 * walltime, std::min(0.5, 0.3 * walltime), 120.0);
}

}  // namespace

Watchdog::Watchdog() { set_handlers(on_signal); }

StopRequest& Watchdog::request() { return stop_request; }

std::string Watchdog::cause() {
  return received() != nullptr ? received()->cause : "ahead of the time limit";
}

void Watchdog::release_signals() {
  set_handlers(SIG_DFL);
  if (last_signal != 0) std::raise(last_signal);
}

void Watchdog::start(std::optional<double> walltime,
                     std::function<void(const std::string&)> on_overdue) {
  const double limit = walltime.value_or(INFINITY);
  thread_ =
      std::jthread([this, limit, on_overdue = std::move(on_overdue)](const std::stop_token& end) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        double deadline = INFINITY;
        while (!alarm.wait_for(lock, end, nap, [&] { return end.stop_requested(); })) {
          const double now = age_.seconds();
          if (now > limit - margin(limit)) {
            stop_request.is_made = true;
            // However late it is, finished work needs a moment to be written.
            deadline = std::min(deadline, std::max(limit - 0.2 * margin(limit), now + 0.2));
          }
          if (const Signal* signal = received()) deadline = std::min(deadline, now + signal->grace);
          if (now > deadline && stop_request.saves_under_way == 0) return on_overdue(cause());
        }
      });
}

}  // namespace fisherflow
