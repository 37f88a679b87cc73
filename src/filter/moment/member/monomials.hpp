#pragma once

#include <span>

#include "filter/moment/rows.hpp"

namespace fisherflow::moment {

/// The highest degree, by the number of states. With one state the monomials then lose half their
/// digits when they are mixed; with more, a fit takes seconds.
inline constexpr std::array<std::size_t, max_filter_dimension> highest_degree{16, 12, 8, 8};

/// A point of a quadrature rule for the noise.
struct Kick {
  Point shift{};
  double weight = 1.0;
};

/// Weighted points, each to be moved by every kick: z = map x + shift.
struct KickedPoints {
  const Rows& points;
  const double* weights;
  std::size_t count;
  const SmallMatrix& map;
  std::span<const Kick> kicks;
};

/// The span of the tamed family and the constant, in the form that costs least: by degree,
///
///     z^a / (1 + |z|^2 / taming^2)^max(ceil(|a| / 2) - 1, 0).
///
/// Each is an earlier one times one factor, so sums over a cloud need no table.
class MonomialSums {
 public:
  MonomialSums(std::size_t states, std::size_t degree, double taming);

  [[nodiscard]] std::size_t size() const { return steps_.size(); }

  [[nodiscard]] double squared_taming() const { return squared_taming_; }

  /// How many have a degree of at most 2.
  [[nodiscard]] std::size_t quadratics() const { return (states_ + 1) * (states_ + 2) / 2; }
  [[nodiscard]] bool is_square(std::size_t k) const;

  /// A row for each monomial.
  void tabulate(const Rows& z, std::size_t count, Rows& values) const;

  /// The sum of coefficients[k] times monomial k, at each point.
  void evaluate(const double* coefficients, const Rows& z, std::size_t count, double* out) const {
    (this->*evaluate_)(coefficients, z, count, out);
  }

  /// The weighted sum of each monomial, padded with zeros to whole lanes.
  void integrate(const KickedPoints& cloud, double* sums) const {
    (this->*integrate_)(cloud, sums);
  }

  /// Monomial k is monomial `parent` times z[factor], or times the tamed z[factor - states].
  struct Step {
    std::size_t parent = 0;
    std::size_t factor = 0;
  };

 private:
  template <std::size_t D, std::size_t Degree>
  void integrate_as(const KickedPoints& cloud, double* sums) const;
  template <std::size_t D, std::size_t Degree>
  void evaluate_as(const double* coefficients, const Rows& z, std::size_t count, double* out) const;
  template <std::size_t D, std::size_t... Degrees>
  void choose_loops(std::size_t degree);

  template <std::size_t D>
  [[nodiscard]] std::array<Lanes, 2 * D> factors(const LanePoints<D>& z) const;

  /// Calls `use(k, weight times monomial k)` for each k.
  template <std::size_t D, std::size_t Degree, class Use>
  void visit(const LanePoints<D>& z, const Lanes& weight, const Use& use) const;

  std::size_t states_;
  double squared_taming_;
  std::vector<Step> steps_;
  void (MonomialSums::*integrate_)(const KickedPoints&, double*) const = nullptr;
  void (MonomialSums::*evaluate_)(const double*, const Rows&, std::size_t, double*) const = nullptr;
};

}  // namespace fisherflow::moment
