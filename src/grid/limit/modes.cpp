#include "grid/limit/modes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "grid/limit/eigenproblem.hpp"

namespace fisherflow {
namespace {

std::vector<double> values_of(const Layout& layout, Vec vector) {
  Field field = layout.make_field();
  copy(layout, vector, field);
  std::vector<double> values(layout.owned().size());
  layout.pack(field, values);
  return values;
}

/// The backward generator's slowest eigenpairs. Only the workers may make one.
class BackwardSpectrum {
 public:
  BackwardSpectrum(GridSolver& solver, std::size_t count)
      : solver_(solver),
        skipped_(solver.model().absorbs() ? 0 : 1),
        matrix_(draining_operator(*solver.generator())),
        eps_(make_eigensolver(solver.layout())) {
    Mat matrix = matrix_.get();
    check(MatTranspose(matrix, MAT_INPLACE_MATRIX, &matrix));
    order_ = solve_eigenproblem(eps_.get(), matrix, *solver.generator(), count + skipped_);
  }

  [[nodiscard]] Mode mode(std::size_t k, const Field& weight) const {
    const Layout& layout = solver_.layout();
    const OwnedVec real = make_vector(layout);
    const OwnedVec imaginary = make_vector(layout);
    double growth = 0.0;
    double frequency = 0.0;
    check(EPSGetEigenpair(eps_.get(), order_[k + skipped_], &growth, &frequency, real.get(),
                          imaginary.get()));
    Mode found{
        {-growth, -frequency}, values_of(layout, real.get()), values_of(layout, imaginary.get())};
    std::vector<double> weights(layout.owned().size());
    layout.pack(weight, weights);
    normalise(found, weights, layout.owned(), layout.whole(), layout.workers().value());
    return found;
  }

  /// As `fisherflow::settle`, by inverse iteration with the factors that gave the modes.
  /// @return the leak, or nothing if a rate is so near their shift that this would be slow
  [[nodiscard]] std::optional<double> settle() const {
    constexpr double slowest_contraction = 0.03;
    constexpr double rounding = 1e-16;
    ST transform = nullptr;
    KSP linear = nullptr;
    double shift = 0.0;
    check(EPSGetST(eps_.get(), &transform));
    check(STGetKSP(transform, &linear));
    check(STGetShift(transform, &shift));
    const std::complex<double> leak = nearest(0);
    const std::complex<double> relaxation = nearest(1);
    const double contraction = std::abs((leak - shift) / (relaxation - shift));
    if (!(contraction < slowest_contraction)) return {};
    OwnedVec masses = make_vector(solver_.layout());
    OwnedVec next = make_vector(solver_.layout());
    check(VecSet(masses.get(), 1.0));
    for (double error = 1.0; error > rounding;) {
      check(KSPSolveTranspose(linear, masses.get(), next.get()));
      std::swap(masses, next);
      scale_to_unit_mass(masses.get());
      error *= contraction;
    }
    copy(solver_.layout(), masses.get(), solver_.masses());
    return std::abs(leak.real() / relaxation.real());
  }

 private:
  /// Eigenvalues by their distance from the shift.
  [[nodiscard]] std::complex<double> nearest(PetscInt k) const {
    double real = 0.0;
    double imaginary = 0.0;
    check(EPSGetEigenvalue(eps_.get(), k, &real, &imaginary));
    return {real, imaginary};
  }

  GridSolver& solver_;
  std::size_t skipped_;  ///< The constant function.
  OwnedMat matrix_;
  OwnedEps eps_;
  std::vector<PetscInt> order_;
};

/// Holds the spectrum on the workers.
std::optional<BackwardSpectrum> find_spectrum(GridSolver& solver, std::size_t count) {
  std::optional<BackwardSpectrum> spectrum;
  solver.layout().comm().agree([&] {
    if (solver.layout().workers()) spectrum.emplace(solver, count);
  });
  return spectrum;
}

std::vector<Mode> gather_modes(const std::optional<BackwardSpectrum>& spectrum,
                               const Layout& layout, std::size_t count, const Field& weight) {
  std::vector<Mode> modes(count);
  layout.comm().agree([&] {
    if (!spectrum) return;
    for (std::size_t k = 0; k < count; ++k) modes[k] = spectrum->mode(k, weight);
  });
  for (Mode& mode : modes) MPI_Bcast(&mode.rate, 2, MPI_DOUBLE, 0, layout.comm().raw());
  return modes;
}

}  // namespace

void normalise(Mode& mode, std::span<const double> weights, const Box& owned, const Box& whole,
               const Communicator& comm) {
  std::array<double, 4> sums{};
  owned.for_each([&](const Index& node) {
    const std::size_t k = owned.place(node);
    const double w = std::abs(weights[k]);
    const double ramp =
        std::exp((1.0 * node[0] + 1.3 * node[1] + 1.7 * node[2]) / std::ranges::max(whole.upper));
    sums[0] += w;
    sums[1] += w * (mode.real[k] * mode.real[k] + mode.imaginary[k] * mode.imaginary[k]);
    sums[2] += w * ramp * mode.real[k];
    sums[3] += w * ramp * mode.imaginary[k];
  });
  comm.sum_in_place(sums);
  const std::complex<double> factor =
      std::polar(std::sqrt(sums[0] / sums[1]), -std::atan2(sums[3], sums[2]));
  for (std::size_t k = 0; k < mode.real.size(); ++k) {
    const std::complex<double> value = factor * std::complex(mode.real[k], mode.imaginary[k]);
    mode.real[k] = value.real();
    mode.imaginary[k] = mode.rate.imag() == 0.0 ? 0.0 : value.imag();
  }
}

std::vector<Mode> slowest_modes(GridSolver& solver, std::size_t count, const Field& weight) {
  return gather_modes(find_spectrum(solver, count), solver.layout(), count, weight);
}

LimitAndModes settle_with_modes(GridSolver& solver, std::size_t count,
                                const LimitRequest& request) {
  if (count == 0) return {settle(solver, request), {}};
  const Layout& layout = solver.layout();
  const std::optional<BackwardSpectrum> spectrum = find_spectrum(solver, count);
  double leak = -1.0;
  layout.comm().agree([&] {
    if (spectrum && layout.dimension() == 2) leak = spectrum->settle().value_or(leak);
  });
  leak = layout.comm().max(std::min(1.0, leak));
  const Limit limit = leak < 0.0 ? settle(solver, request) : Limit{.leak = leak};
  return {limit, gather_modes(spectrum, layout, count, solver.masses())};
}

}  // namespace fisherflow
