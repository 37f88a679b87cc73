#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/geometry/geodesic.hpp"
#include "fisherflow/geometry/sample_space.hpp"
#include "fisherflow/numerics/newton.hpp"

namespace fisherflow {

/// A family of densities as a formula, whose variables are those of the sample space and then the
/// parameters.
struct FamilyFormula {
  std::vector<ValueRange> supports;
  std::vector<std::string> parameters;
  std::vector<ValueRange> ranges;
  Expr log_density;

  /// If false, the density may be any positive multiple.
  bool is_normalised = false;

  [[nodiscard]] Expr parameter(std::size_t k) const { return Expr::variable(supports.size() + k); }

  /// A sum without its terms in the parameters alone.
  [[nodiscard]] Expr sampled_terms(const Expr& sum) const;
};

/// The derivatives of a normalised log-density by the parameters, at the nodes of its law.
struct Scores {
  std::vector<double> probabilities;
  Matrix first;   ///< A row for each parameter.
  Matrix second;  ///< Row i k + j holds that by parameters i and j, of k.
};

/// A geodesic in closed form.
struct ExactGeodesic {
  double length = 0.0;
  std::function<std::vector<double>(double t)> at{};
};

/// The geometry of a family, by quadrature. Named families have closed forms instead.
/// A call throws NumericalError where the density cannot be integrated.
class ParametricFamily {
 public:
  using Point = std::span<const double>;

  /// Writes the acceleration of the geodesic that has a given velocity.
  using Spray = std::function<void(Point velocity, std::span<double> acceleration)>;

  explicit ParametricFamily(FamilyFormula formula);
  virtual ~ParametricFamily();

  [[nodiscard]] const FamilyFormula& formula() const { return formula_; }
  [[nodiscard]] std::size_t dimension() const { return formula_.parameters.size(); }
  [[nodiscard]] bool can_integrate() const {
    return formula_.supports.size() <= max_integrated_variables;
  }

  [[nodiscard]] virtual bool contains(Point theta) const;
  [[nodiscard]] virtual Matrix metric(Point theta) const;

  /// Of two velocities, in Fisher's metric.
  [[nodiscard]] virtual double inner(Point theta, Point v, Point w) const;

  /// The Fisher-Rao geodesic between two members, if the family has it in closed form.
  [[nodiscard]] virtual std::optional<ExactGeodesic> exact_geodesic(const Ends& ends) const;

  /// The member at time t of an alpha-geodesic, and its velocity. Nothing unless the family has
  /// coordinates in closed form in which that is a straight line.
  [[nodiscard]] virtual std::optional<Ends> along_line(const Ends& ends, double alpha,
                                                       double t) const;

  /// The spray may refer to this family.
  [[nodiscard]] virtual Spray spray(Point theta, Connection connection) const;

  /// In the L^p metric under a Finsler connection, and otherwise in Fisher's.
  [[nodiscard]] double speed(Point theta, Point velocity, Connection connection) const;

  /// Gamma^k_ij of the alpha-connection, in row k and column i n + j.
  [[nodiscard]] Matrix christoffel(Point theta, double alpha) const;

  /// Efron's gamma^2: the squared norm of the part of the second derivatives that the scores do not
  /// explain. It is zero in exponential families.
  [[nodiscard]] double efron_curvature(Point theta) const;

  /// @param direction  if given, the nodes are split where the score along it is zero
  [[nodiscard]] Scores scores(Point theta, Point direction = {}) const;

  /// The logarithm of the integral of exp(`mapped_log_density`).
  [[nodiscard]] Expansion log_mass(Point theta) const;

  /// The log-density in the unbounded coordinates, up to a function of the parameters.
  [[nodiscard]] virtual Expr mapped_log_density() const;

 protected:
  /// What `scores` returns.
  [[nodiscard]] virtual Scores integrate_scores(Point theta, Point direction) const;

 private:
  struct Programs;
  [[nodiscard]] const Programs& programs() const;

  /// The metric, the spray and the curvature at one point share one integration.
  [[nodiscard]] std::shared_ptr<const Scores> remembered_scores(Point theta) const;

  FamilyFormula formula_;
  mutable std::unique_ptr<Programs> programs_;  ///< Compiled when they are first needed.
  mutable std::vector<double> last_point_;
  mutable std::shared_ptr<const Scores> last_scores_;
};

/// (mean, deviation)
[[nodiscard]] std::unique_ptr<ParametricFamily> normal_family();

/// The mean, then the covariance's lower triangle by rows.
[[nodiscard]] std::unique_ptr<ParametricFamily> multivariate_normal_family(std::size_t variables);

/// (shape, mean)
[[nodiscard]] std::unique_ptr<ParametricFamily> gamma_family();

/// With two concentrations it is the beta family.
[[nodiscard]] std::unique_ptr<ParametricFamily> dirichlet_family(std::size_t concentrations);

/// The location, the lower triangle of the scale's factor by rows, and nu unless that is given.
[[nodiscard]] std::unique_ptr<ParametricFamily> student_family(std::size_t variables,
                                                               std::optional<double> nu);

/// The geodesic inside a family; the path holds parameters. `times` increase from 0 to 1.
/// @param tolerance  on the path, relative to its extent. The distance is far more accurate.
/// @throws NumericalError if the ends cannot be joined.
[[nodiscard]] Geodesic geodesic(const ParametricFamily& family, const Ends& ends,
                                Connection connection, std::span<const double> times,
                                double tolerance = 1e-9);

/// The length of that geodesic.
[[nodiscard]] double geodesic_distance(const ParametricFamily& family, const Ends& ends,
                                       Connection connection);

/// D_alpha(p | q) between two members.
[[nodiscard]] double alpha_divergence(const ParametricFamily& family, std::span<const double> p,
                                      std::span<const double> q, double alpha);

/// Members whose parameters are formulas in fewer coordinates.
struct SubFamily {
  std::vector<Expr> parameters;
  std::vector<double> coordinates;  ///< Of one member.
};

/// The sub-family with the coordinates of its member q that minimises D_alpha(p | q), sought from
/// those that it has.
/// @throws NumericalError if there is none.
[[nodiscard]] SubFamily alpha_projection(const ParametricFamily& family, std::span<const double> p,
                                         SubFamily onto, double alpha);

}  // namespace fisherflow
