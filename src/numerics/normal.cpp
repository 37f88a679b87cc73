#include "fisherflow/numerics/normal.hpp"

#include <boost/math/special_functions/erf.hpp>

namespace fisherflow {

double normal_quantile(double level) {
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return -std::numbers::sqrt2 * boost::math::erfc_inv(2.0 * level, InDoubles());
}

}  // namespace fisherflow
