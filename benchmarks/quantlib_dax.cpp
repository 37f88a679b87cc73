// Time to calibrate Heston's model to the DAX surface of 5 July 2002: `calibrate`, which knows the
// model only as formulas, against QuantLib with its Fourier and its finite-difference engines.
// The quotes are dax_2002_07_05.csv, in the folder that FISHERFLOW_DATA names.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <slepcsys.h>

#include <cstdlib>

#include "fisherflow/core/petsc.hpp"
#include "fisherflow/finance/calibrate.hpp"
#include "peers/quantlib_calibration.hpp"
#include "support/markets.hpp"
#include "timing.hpp"

namespace fisherflow {
namespace {

namespace peer = quantlib_calibration;

constexpr double spot = 4468.17;
constexpr peer::Parameters start{0.1, 1.0, 0.1, 0.5, -0.5};

/// Each takes about eight times as long as the last.
constexpr std::array<peer::Mesh, 3> meshes{{{12, 100, 25}, {25, 200, 50}, {50, 400, 100}}};

/// With a solve for each quote, every so many are timed.
constexpr std::size_t sample_stride = 8;

MarketTrial dax_trial(const std::filesystem::path& quotes) {
  return MarketTrial(read_case_text(shipped_case_path("heston_calibration")),
                     {fmt::format("market.quotes='{}'", std::filesystem::absolute(quotes).string()),
                      fmt::format("parameters.spot={}", spot)});
}

peer::Surface surface_of(const Market& market) {
  peer::Surface surface{spot, {}};
  for (const Expiry& expiry : market.expiries()) {
    for (const std::size_t q : expiry.quotes) {
      surface.quotes.push_back({static_cast<int>(std::lround(365.0 * expiry.life)),
                                market.quotes()[q].strike, -std::log(expiry.discount) / expiry.life,
                                market.quotes()[q].implied_vol});
    }
  }
  return surface;
}

/// Against the Fourier price, in basis points.
double worst_error(const peer::Surface& surface, const peer::Parameters& values,
                   const std::vector<double>& vols) {
  const Heston model{values[0], values[1], values[2], values[3], values[4]};
  double worst = 0.0;
  for (std::size_t q = 0; q < vols.size(); ++q) {
    const peer::Quote& quote = surface.quotes[q];
    const double life = quote.days / 365.0;
    const BlackOption option{spot * std::exp(quote.rate * life), quote.strike, life};
    worst = std::max(1e4 * std::abs(vols[q] - model.implied_volatility(option)), worst);
  }
  return worst;
}

/// Tells whether both sides found the same optimum.
bool run(const std::filesystem::path& quotes) {
  const MarketTrial trial = dax_trial(quotes);
  const Market market = trial.market();
  const FreeParameters free = read_calibration_case(trial.input).free;
  const peer::Surface surface = surface_of(market);
  const Communicator comm = Communicator::self();

  Calibration ours;
  const double our_seconds =
      best_seconds([&] { ours = calibrate({comm}, market, trial.input.parameters, free); }, 2.0);
  peer::Parameters fitted{};
  std::ranges::copy(free.of(ours.parameters), fitted.begin());
  std::vector<double> vols;
  for (const QuotePrice& price : ours.fit.prices.quotes) vols.push_back(price.implied_vol);
  const double squares = squared_error(market, ours.fit.prices);
  const double our_error = worst_error(surface, fitted, vols);
  peer::Result theirs{};
  const double fourier_seconds = best_seconds([&] { theirs = peer::calibrate(surface, start); });

  fmt::print("{:<18}{:>9}  v0, kappa, theta, eta, rho\n", "", "squares");
  fmt::print("{:<18}{:>9.3f}  {:.5g}\n", "fisherflow", squares, fmt::join(fitted, ", "));
  fmt::print("{:<18}{:>9.3f}  {:.5g}\n\n", "QuantLib, Fourier", theirs.squares,
             fmt::join(theirs.parameters, ", "));
  constexpr const char* row = "{:<40}{:>16}{:>13}{:>10.3g}{:>14.3g}\n";
  fmt::print("{:<40}{:>16}{:>13}{:>10}{:>14}\n", "method", "worst error, bp", "evaluations",
             "seconds", "over ours");
  fmt::print(row, "fisherflow", fmt::format("{:.3f}", our_error), ours.fit.solves, our_seconds,
             1.0);
  fmt::print(row, "QuantLib, Fourier", "", theirs.evaluations, fourier_seconds,
             fourier_seconds / our_seconds);
  for (const peer::Mesh& mesh : meshes) {
    const double seconds =
        static_cast<double>(theirs.evaluations) *
        best_seconds([&] { vols = peer::difference_vols(surface, fitted, mesh); }, 0.5);
    fmt::print(row, fmt::format("QuantLib, by maturity {}", fmt::join(mesh, " x ")),
               fmt::format("{:.3f}", worst_error(surface, fitted, vols)), theirs.evaluations,
               seconds, seconds / our_seconds);
  }
  for (const peer::Mesh& mesh : meshes) {
    double error = 0.0;
    double seconds = 0.0;
    for (std::size_t q = 0; q < surface.quotes.size(); q += sample_stride) {
      const peer::Surface one{spot, {surface.quotes[q]}};
      seconds += best_seconds([&] { vols = peer::difference_vols(one, fitted, mesh); }, 1e-3);
      error = std::max(error, worst_error(one, fitted, vols));
    }
    seconds *= static_cast<double>(sample_stride * theirs.evaluations);
    fmt::print(row, fmt::format("QuantLib, by quote {}", fmt::join(mesh, " x ")),
               fmt::format("{:.3f}", error), theirs.evaluations, seconds, seconds / our_seconds);
  }
  fmt::print(
      "The meshes are steps x prices x variances. Their time is one evaluation's, times the "
      "Fourier "
      "count.\n");
  const auto agree = [](double a, double b) { return std::abs(a / b - 1.0) < 0.01; };
  return our_error < 0.1 && std::abs(squares - theirs.squares) < 0.2 &&
         std::ranges::equal(fitted, theirs.parameters, agree);
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  const char* const folder = std::getenv("FISHERFLOW_DATA");
  const std::filesystem::path quotes =
      std::filesystem::path(folder != nullptr ? folder : "") / "dax_2002_07_05.csv";
  if (!std::filesystem::exists(quotes)) {
    fmt::print("skipped: set FISHERFLOW_DATA to a folder that holds {}\n",
               quotes.filename().string());
    return 0;
  }
  fisherflow::check(SlepcInitialize(&argc, &argv, nullptr, nullptr));
  const bool agreed = fisherflow::run(quotes);
  fisherflow::check(SlepcFinalize());
  return agreed ? 0 : 1;
}
