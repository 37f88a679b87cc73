#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fisherflow {

/// The monomials z^a with |a| <= degree. They are ordered by |a|, then by falling powers of the
/// first coordinate, of the second, and so on: 1, x, y, x^2, xy, y^2. So those of a lower degree
/// come first, in the same places. A polynomial is its list of coefficients.
class Monomials {
 public:
  Monomials(std::size_t states, std::size_t degree);

  [[nodiscard]] static std::size_t count(std::size_t states, std::size_t degree);

  [[nodiscard]] std::size_t states() const { return states_; }
  [[nodiscard]] std::size_t degree() const { return degree_; }
  [[nodiscard]] std::size_t size() const { return powers_.size() / states_; }

  [[nodiscard]] std::span<const std::uint8_t> powers(std::size_t k) const {
    return std::span(powers_).subspan(k * states_, states_);
  }

  /// The place of the product of monomials j and k. It may lie beyond `size()`.
  [[nodiscard]] std::size_t product(std::size_t j, std::size_t k) const;

  /// The place of z_axis times monomial k.
  [[nodiscard]] std::size_t raised(std::size_t k, std::size_t axis) const {
    return raised_[k * states_ + axis];
  }

  /// Of a polynomial of this degree or less, as one of the same length.
  [[nodiscard]] std::vector<double> derivative(std::span<const double> polynomial,
                                               std::size_t axis) const;

 private:
  std::size_t states_;
  std::size_t degree_;
  std::vector<std::uint8_t> powers_;
  std::vector<std::size_t>
      below_;  ///< By axis and degree: the monomials from that axis on below it.
  std::vector<std::size_t> raised_;
};

}  // namespace fisherflow
