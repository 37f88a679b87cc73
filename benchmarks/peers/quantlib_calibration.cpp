// Compiled as C++17: QuantLib includes Boost's uBLAS, whose older versions fail under C++20.

#include "quantlib_calibration.hpp"

#include <cmath>
#include <ql/exercise.hpp>
#include <ql/math/optimization/levenbergmarquardt.hpp>
#include <ql/models/equity/hestonmodelhelper.hpp>
#include <ql/pricingengines/blackformula.hpp>
#include <ql/pricingengines/vanilla/analytichestonengine.hpp>
#include <ql/pricingengines/vanilla/fdhestonvanillaengine.hpp>
#include <ql/quotes/simplequote.hpp>
#include <ql/termstructures/yield/discountcurve.hpp>
#include <ql/termstructures/yield/flatforward.hpp>
#include <ql/time/calendars/nullcalendar.hpp>
#include <ql/time/daycounters/actual365fixed.hpp>

namespace quantlib_calibration {
namespace {

namespace ql = QuantLib;

ql::Handle<ql::Quote> handle(double value) {
  return ql::Handle<ql::Quote>(ql::ext::make_shared<ql::SimpleQuote>(value));
}

ql::Date today() { return ql::Settings::instance().evaluationDate(); }

ql::ext::shared_ptr<ql::HestonModel> model_of(const Surface& surface, const Parameters& values) {
  std::vector<ql::Date> dates{today()};
  std::vector<double> discounts{1.0};
  for (const Quote& quote : surface.quotes) {
    if (today() + quote.days == dates.back()) continue;
    dates.push_back(today() + quote.days);
    discounts.push_back(std::exp(-quote.rate * quote.days / 365.0));
  }
  using Curve = ql::Handle<ql::YieldTermStructure>;
  const auto rates =
      ql::ext::make_shared<ql::DiscountCurve>(dates, discounts, ql::Actual365Fixed());
  rates->enableExtrapolation();
  const auto [v0, kappa, theta, eta, rho] = values;
  return ql::ext::make_shared<ql::HestonModel>(ql::ext::make_shared<ql::HestonProcess>(
      Curve(rates),
      Curve(ql::ext::make_shared<ql::FlatForward>(today(), 0.0, ql::Actual365Fixed())),
      handle(surface.spot), v0, kappa, theta, eta, rho));
}

class CountingHelper final : public ql::HestonModelHelper {
 public:
  using ql::HestonModelHelper::HestonModelHelper;

  ql::Real calibrationError() override {
    ++calls;
    return ql::HestonModelHelper::calibrationError();
  }

  std::size_t calls = 0;
};

}  // namespace

Result calibrate(const Surface& surface, const Parameters& start) {
  const auto model = model_of(surface, start);
  const auto engine = ql::ext::make_shared<ql::AnalyticHestonEngine>(model, 64);
  std::vector<ql::ext::shared_ptr<ql::CalibrationHelper>> helpers;
  ql::ext::shared_ptr<CountingHelper> last;
  for (const Quote& quote : surface.quotes) {
    last = ql::ext::make_shared<CountingHelper>(
        ql::Period(quote.days, ql::Days), ql::NullCalendar(), surface.spot, quote.strike,
        handle(quote.implied_vol), model->process()->riskFreeRate(),
        model->process()->dividendYield(), ql::BlackCalibrationHelper::ImpliedVolError);
    last->setPricingEngine(engine);
    helpers.emplace_back(last);
  }
  ql::LevenbergMarquardt method(1e-8, 1e-8, 1e-8);
  model->calibrate(helpers, method, ql::EndCriteria(400, 40, 1e-8, 1e-8, 1e-8));
  Result result{{model->v0(), model->kappa(), model->theta(), model->sigma(), model->rho()},
                0.0,
                last->calls};
  for (const auto& helper : helpers)
    result.squares += std::pow(100.0 * helper->calibrationError(), 2);
  return result;
}

std::vector<double> difference_vols(const Surface& surface, const Parameters& parameters,
                                    const Mesh& mesh) {
  const auto model = model_of(surface, parameters);
  ql::ext::shared_ptr<ql::FdHestonVanillaEngine> engine;
  std::vector<double> vols;
  int days = 0;
  for (const Quote& quote : surface.quotes) {
    if (quote.days != days) {
      days = quote.days;
      std::vector<double> strikes;
      for (const Quote& other : surface.quotes) {
        if (other.days == days) strikes.push_back(other.strike);
      }
      engine = ql::ext::make_shared<ql::FdHestonVanillaEngine>(model, mesh[0], mesh[1], mesh[2]);
      if (strikes.size() > 1) engine->enableMultipleStrikesCaching(strikes);
    }
    ql::VanillaOption option(
        ql::ext::make_shared<ql::PlainVanillaPayoff>(ql::Option::Put, quote.strike),
        ql::ext::make_shared<ql::EuropeanExercise>(today() + days));
    option.setPricingEngine(engine);
    const double life = days / 365.0;
    const double discount = std::exp(-quote.rate * life);
    vols.push_back(ql::blackFormulaImpliedStdDev(ql::Option::Put, quote.strike,
                                                 surface.spot / discount, option.NPV(), discount,
                                                 0.0, ql::Null<ql::Real>(), 1e-10) /
                   std::sqrt(life));
  }
  return vols;
}

}  // namespace quantlib_calibration
