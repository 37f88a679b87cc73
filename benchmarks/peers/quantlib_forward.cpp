// Compiled as C++17: QuantLib includes Boost's uBLAS, whose older versions fail under C++20.

#include "quantlib_forward.hpp"

#include <algorithm>
#include <cmath>
#include <ql/exercise.hpp>
#include <ql/experimental/finitedifferences/fdmhestonfwdop.hpp>
#include <ql/experimental/finitedifferences/fdmhestongreensfct.hpp>
#include <ql/instruments/vanillaoption.hpp>
#include <ql/math/interpolations/cubicinterpolation.hpp>
#include <ql/methods/finitedifferences/meshers/concentrating1dmesher.hpp>
#include <ql/methods/finitedifferences/meshers/fdmmeshercomposite.hpp>
#include <ql/methods/finitedifferences/schemes/modifiedcraigsneydscheme.hpp>
#include <ql/methods/finitedifferences/solvers/fdmbackwardsolver.hpp>
#include <ql/pricingengines/vanilla/analytichestonengine.hpp>
#include <ql/quotes/simplequote.hpp>
#include <ql/termstructures/yield/flatforward.hpp>
#include <ql/time/daycounters/actual365fixed.hpp>
#include <vector>

namespace quantlib_forward {
namespace {

namespace ql = QuantLib;

ql::ext::shared_ptr<ql::HestonProcess> process_of(const Heston& model) {
  const auto curve = [](double level) {
    return ql::Handle<ql::YieldTermStructure>(ql::ext::make_shared<ql::FlatForward>(
        ql::Settings::instance().evaluationDate(), level, ql::Actual365Fixed()));
  };
  return ql::ext::make_shared<ql::HestonProcess>(
      curve(rate), curve(0.0), ql::Handle<ql::Quote>(ql::ext::make_shared<ql::SimpleQuote>(spot)),
      initial_variance, model.kappa, model.theta, model.eta, model.rho);
}

/// In QuantLib's favour, the marginal is rescaled to mass 1, and its spline is integrated up to
/// each strike, so that the payoff's kink costs no accuracy.
std::vector<double> puts_from(const ql::Array& density, const std::vector<double>& x,
                              const std::vector<double>& log_v) {
  std::vector<double> marginal(x.size());
  for (std::size_t j = 0; j < log_v.size(); ++j) {
    const double weight =
        (log_v[std::min(j + 1, log_v.size() - 1)] - log_v[j == 0 ? 0 : j - 1]) / 2;
    for (std::size_t i = 0; i < x.size(); ++i) marginal[i] += weight * density[j * x.size() + i];
  }
  std::vector<double> weighted(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) weighted[i] = marginal[i] * std::exp(x[i]);
  const ql::CubicNaturalSpline mass(x.begin(), x.end(), marginal.begin());
  const ql::CubicNaturalSpline asset(x.begin(), x.end(), weighted.begin());
  std::vector<double> prices;
  for (const double strike : strikes) {
    const double payoff =
        strike * mass.primitive(std::log(strike)) - asset.primitive(std::log(strike));
    prices.push_back(std::exp(-rate) * payoff / mass.primitive(x.back()));
  }
  return prices;
}

}  // namespace

std::vector<double> fourier_puts(const Heston& model) {
  const auto engine = ql::ext::make_shared<ql::AnalyticHestonEngine>(
      ql::ext::make_shared<ql::HestonModel>(process_of(model)), 1e-10, 100'000);
  const ql::Date today = ql::Settings::instance().evaluationDate();
  std::vector<double> prices;
  for (const double strike : strikes) {
    ql::VanillaOption put(ql::ext::make_shared<ql::PlainVanillaPayoff>(ql::Option::Put, strike),
                          ql::ext::make_shared<ql::EuropeanExercise>(today + 365));
    put.setPricingEngine(engine);
    prices.push_back(put.NPV());
  }
  return prices;
}

std::vector<double> forward_puts(const Heston& model, const Settings& settings) {
  const auto process = process_of(model);
  const double x = std::log(spot);
  const auto x_mesh = ql::ext::make_shared<ql::Concentrating1dMesher>(
      x - settings.x_below, x + settings.x_above, settings.x_points,
      std::pair{x, settings.x_density});
  const auto v_mesh = ql::ext::make_shared<ql::Concentrating1dMesher>(
      std::log(settings.v_lower), std::log(settings.v_upper), settings.v_points,
      std::pair{std::log(settings.v_centre), settings.v_density});
  const auto mesh = ql::ext::make_shared<ql::FdmMesherComposite>(x_mesh, v_mesh);

  constexpr auto transform = ql::FdmSquareRootFwdOp::Log;
  const ql::FdmSchemeDesc scheme = ql::FdmSchemeDesc::ModifiedCraigSneyd();
  ql::ModifiedCraigSneydScheme evolver(
      scheme.theta, scheme.mu, ql::ext::make_shared<ql::FdmHestonFwdOp>(mesh, process, transform));
  ql::Array density = ql::FdmHestonGreensFct(mesh, process, transform)
                          .get(settings.first_time, ql::FdmHestonGreensFct::Gaussian);
  double t = settings.first_time;
  for (std::size_t k = 1; k <= settings.steps; ++k) {
    const double fraction = static_cast<double>(k) / static_cast<double>(settings.steps);
    const double next =
        settings.first_time + (1.0 - settings.first_time) * std::pow(fraction, settings.grading);
    evolver.setStep(next - t);
    evolver.step(density, next);
    t = next;
  }
  return puts_from(density, x_mesh->locations(), v_mesh->locations());
}

}  // namespace quantlib_forward
