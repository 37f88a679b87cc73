#include "fisherflow/family/monomials.hpp"

namespace fisherflow {
namespace {

/// Appends every way to share `rest` among the axes from `axis` on.
void list_powers(std::vector<std::uint8_t>& one, std::size_t axis, std::size_t rest,
                 std::vector<std::uint8_t>& all) {
  if (axis + 1 == one.size()) {
    one[axis] = static_cast<std::uint8_t>(rest);
    all.insert(all.end(), one.begin(), one.end());
    return;
  }
  for (std::size_t later = 0; later <= rest; ++later) {
    one[axis] = static_cast<std::uint8_t>(rest - later);
    list_powers(one, axis + 1, later, all);
  }
}

}  // namespace

Monomials::Monomials(std::size_t states, std::size_t degree) : states_(states), degree_(degree) {
  std::vector<std::uint8_t> one(states);
  for (std::size_t total = 0; total <= degree; ++total) list_powers(one, 0, total, powers_);
  for (std::size_t total = 0; total <= 2 * degree; ++total) {
    for (std::size_t axis = 0; axis < states; ++axis) {
      below_.push_back(total == 0 ? 0 : count(states - axis, total - 1));
    }
  }
  for (std::size_t k = 0; degree > 0 && k < size(); ++k) {
    for (std::size_t axis = 0; axis < states; ++axis) raised_.push_back(product(k, 1 + axis));
  }
}

std::size_t Monomials::count(std::size_t states, std::size_t degree) {
  std::size_t binomial = 1;
  for (std::size_t k = 1; k <= degree; ++k) binomial = binomial * (states + k) / k;
  return binomial;
}

// Before a monomial come those of lower degree, then those of its degree whose later axes have less
// of it, and so on down the axes.
std::size_t Monomials::product(std::size_t j, std::size_t k) const {
  std::size_t place = 0;
  std::size_t tail = 0;
  for (std::size_t axis = states_; axis-- > 0;) {
    tail += powers_[j * states_ + axis] + powers_[k * states_ + axis];
    place += below_[tail * states_ + axis];
  }
  return place;
}

std::vector<double> Monomials::derivative(std::span<const double> polynomial,
                                          std::size_t axis) const {
  std::vector<double> result(polynomial.size());
  for (std::size_t k = 0; k < result.size(); ++k) {
    const std::size_t above = raised(k, axis);
    if (above < result.size()) result[k] = (powers(k)[axis] + 1.0) * polynomial[above];
  }
  return result;
}

}  // namespace fisherflow
