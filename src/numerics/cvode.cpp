#include "fisherflow/numerics/cvode.hpp"

#include <cvode/cvode.h>
#include <fmt/format.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_spgmr.h>
#include <sunmatrix/sunmatrix_dense.h>
#include <sunnonlinsol/sunnonlinsol_fixedpoint.h>

#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <exception>
#include <limits>
#include <type_traits>
#include <utility>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Free {
  void operator()(SUNContext context) const noexcept { SUNContext_Free(&context); }
  void operator()(N_Vector vector) const noexcept { N_VDestroy(vector); }
  void operator()(SUNMatrix matrix) const noexcept { SUNMatDestroy(matrix); }
  void operator()(SUNLinearSolver solver) const noexcept { SUNLinSolFree(solver); }
  void operator()(SUNNonlinearSolver solver) const noexcept { SUNNonlinSolFree(solver); }
  void operator()(void* cvode) const noexcept { CVodeFree(&cvode); }
};

template <class Raw>
using Handle = std::unique_ptr<std::remove_pointer_t<Raw>, Free>;

void require(int code) {
  if (code < 0) throw std::runtime_error(fmt::format("CVODE refused its set-up, code {}", code));
}

template <class Raw>
Handle<Raw> own(Raw raw) {
  if (raw == nullptr) throw std::bad_alloc();
  return Handle<Raw>(raw);
}

/// A context that prints nothing: failures are reported once, by exception.
Handle<SUNContext> make_context() {
  SUNContext raw = nullptr;
#if SUNDIALS_VERSION_MAJOR >= 7
  require(SUNContext_Create(SUN_COMM_NULL, &raw));
  require(SUNContext_ClearErrHandlers(raw));
  SUNLogger logger = nullptr;
  require(SUNContext_GetLogger(raw, &logger));
  require(SUNLogger_SetWarningFilename(logger, "/dev/null"));
#else
  require(SUNContext_Create(nullptr, &raw));
#endif
  return own(raw);
}

std::span<double> view(N_Vector vector) {
  return {NV_DATA_S(vector), static_cast<std::size_t>(NV_LENGTH_S(vector))};
}

Eigen::Map<Eigen::VectorXd> mapped(N_Vector vector) {
  return {NV_DATA_S(vector), NV_LENGTH_S(vector)};
}

Eigen::Map<Eigen::MatrixXd> mapped(SUNMatrix matrix) {
  return {SUNDenseMatrix_Data(matrix), SUNDenseMatrix_Rows(matrix), SUNDenseMatrix_Columns(matrix)};
}

/// SIMD loops for the operations that take most of CVODE's own time, which some distributions
/// compile without optimisation. Every clone of the vector inherits them.
void vectorise(N_Vector vector) {
  _generic_N_Vector_Ops& ops = *vector->ops;
  ops.nvconst = [](double c, N_Vector z) noexcept { mapped(z).setConstant(c); };
  ops.nvscale = [](double c, N_Vector x, N_Vector z) noexcept { mapped(z) = c * mapped(x); };
  ops.nvabs = [](N_Vector x, N_Vector z) noexcept { mapped(z) = mapped(x).cwiseAbs(); };
  ops.nvinv = [](N_Vector x, N_Vector z) noexcept { mapped(z) = mapped(x).cwiseInverse(); };
  ops.nvwrmsnorm = [](N_Vector x, N_Vector w) noexcept {
    return std::sqrt(mapped(x).cwiseProduct(mapped(w)).cwiseAbs2().mean());
  };
  // Eigen would start at an aligned address, and so might round differently from run to run.
  ops.nvlinearsum = [](double a, N_Vector x, double b, N_Vector y, N_Vector z) noexcept {
    const double* first = view(x).data();
    const double* second = view(y).data();
    const std::span<double> sum = view(z);
#pragma omp simd
    for (std::size_t n = 0; n < sum.size(); ++n) sum[n] = a * first[n] + b * second[n];
  };
}

using Factors = Eigen::PartialPivLU<Eigen::MatrixXd>;

/// Eigen's blocked, vectorised LU in place of SUNDIALS' scalar one.
Handle<SUNLinearSolver> make_linear_solver(Factors& factors, SUNContext context) {
  Handle<SUNLinearSolver> solver = own(SUNLinSolNewEmpty(context));
  solver->content = &factors;
  solver->ops->gettype = [](SUNLinearSolver) { return SUNLINEARSOLVER_DIRECT; };
  solver->ops->free = [](SUNLinearSolver self) noexcept {
    SUNLinSolFreeEmpty(self);
    return 0;
  };
  solver->ops->setup = [](SUNLinearSolver self, SUNMatrix matrix) noexcept {
    const Factors& lu = static_cast<Factors*>(self->content)->compute(mapped(matrix));
    return (lu.matrixLU().diagonal().array().abs() > 0.0).all() ? 0 : 1;
  };
  solver->ops->solve = [](SUNLinearSolver self, SUNMatrix, N_Vector x, N_Vector b,
                          double) noexcept {
    mapped(x) = static_cast<const Factors*>(self->content)->solve(mapped(b));
    return 0;
  };
  return solver;
}

const char* cause(int code) {
  switch (code) {
    case CV_TOO_MUCH_ACC:
      return "the tolerance is below rounding";
    case CV_ERR_FAILURE:
      return "no step is short enough to meet the tolerance";
    case CV_CONV_FAILURE:
      return "Newton's method does not converge at any step size";
    case CV_LSETUP_FAIL:
    case CV_LSOLVE_FAIL:
      return "its Jacobian is singular";
    case CV_FIRST_RHSFUNC_ERR:
    case CV_REPTD_RHSFUNC_ERR:
    case CV_UNREC_RHSFUNC_ERR:
    case CV_RHSFUNC_FAIL:
      return "its solution has left the states at which it is defined";
    default:
      return "CVODE cannot go on";
  }
}

}  // namespace

/// CVODE's clock runs from zero on each stretch between stops, so that the first steps can be far
/// shorter than the rounding of the time itself.
struct OdeSolver::Memory {
  OdeSystem system;
  std::vector<double> stops;
  std::size_t max_evaluations = 0;
  std::size_t evaluations = 0;
  std::exception_ptr fault{};

  double time = 0.0;
  double origin = 0.0;
  double first_time = 0.0;  ///< The earliest at which this stretch asks for the rate.
  double stop = infinity;

  Eigen::MatrixXd jacobian{};
  double jacobian_clock = 0.0;
  Factors factors{};
  Handle<SUNContext> context = make_context();
  Handle<N_Vector> state{};
  Handle<SUNMatrix> matrix{};
  Handle<SUNLinearSolver> linear_solver{};
  Handle<SUNNonlinearSolver> iteration{};
  Handle<void*> cvode{};

  void begin_stretch() {
    origin = time;
    const auto next = std::ranges::upper_bound(stops, time);
    stop = next == stops.end() ? infinity : *next;
    first_time = std::ranges::binary_search(stops, time) ? std::nextafter(time, infinity) : time;
    require(CVodeReInit(cvode.get(), 0.0, state.get()));
  }

  /// Runs a callback so that no exception enters C. 1 asks CVODE to retry, and -1 stops it.
  template <class Call>
  int guarded(double clock, const Call& call) noexcept {
    try {
      const double t = std::min(std::max(origin + clock, first_time), std::nextafter(stop, origin));
      return call(t) ? 0 : 1;
    } catch (...) {
      fault = std::current_exception();
      return -1;
    }
  }

  static int rate(double clock, N_Vector y, N_Vector result, void* data) {
    Memory& self = *static_cast<Memory*>(data);
    return self.guarded(clock, [&](double t) {
      if (++self.evaluations > self.max_evaluations) {
        throw NumericalError(fmt::format("the ODE stalled at t = {:.6g}, after {} evaluations", t,
                                         self.max_evaluations));
      }
      return self.system.rate(t, view(y), view(result)) && mapped(result).allFinite();
    });
  }

  /// Writes I - gamma J. CVODE would keep a Jacobian for 50 steps, however fast they grow. One from
  /// a far stiffer time makes Newton's corrections so small that they pass for convergence.
  static int newton_matrix(double clock, N_Vector y, N_Vector slope, SUNMatrix result,
                           int may_reuse, int* is_current, double gamma, void* data,
                           N_Vector /*scratch*/, N_Vector /*scratch*/, N_Vector /*scratch*/) {
    constexpr double most_growth = 5.0;
    Memory& self = *static_cast<Memory*>(data);
    return self.guarded(clock, [&](double t) {
      Eigen::MatrixXd& kept = self.jacobian;
      *is_current = may_reuse == 0 || clock > most_growth * self.jacobian_clock ? 1 : 0;
      if (*is_current != 0) {
        const bool valid =
            self.system.jacobian(t, view(y), view(slope),
                                 {kept.data(), static_cast<std::size_t>(kept.size())}) &&
            kept.allFinite();
        self.jacobian_clock = valid ? clock : 0.0;
        if (!valid) return false;
      }
      mapped(result) = -gamma * kept;
      mapped(result).diagonal().array() += 1.0;
      return true;
    });
  }

  static int error_weights(N_Vector y, N_Vector weights, void* data) {
    Memory& self = *static_cast<Memory*>(data);
    return -self.guarded(0.0, [&](double /*t*/) {
      self.system.tolerances(view(y), view(weights));
      mapped(weights) = mapped(weights).cwiseInverse();
      return (mapped(weights).array() > 0.0).all();
    });
  }

  static int halt_sign(double clock, N_Vector y, double* sign, void* data) {
    Memory& self = *static_cast<Memory*>(data);
    return self.guarded(clock, [&](double t) {
      *sign = self.system.halts(t, view(y)) ? -1.0 : 1.0;
      return true;
    });
  }

  /// `target` is at most `stop`. Returns false if the system halts.
  bool integrate_to(double target) {
    require(CVodeSetStopTime(cvode.get(), std::min(stop - origin, 1e300)));
    double clock = 0.0;
    const int code = CVode(cvode.get(), target - origin, state.get(), &clock, CV_NORMAL);
    time = code < 0 || code == CV_ROOT_RETURN ? std::min(origin + clock, target) : target;
    if (fault) std::rethrow_exception(std::exchange(fault, nullptr));
    if (code < 0) {
      throw NumericalError(fmt::format("the ODE failed at t = {:.6g}: {}", time, cause(code)));
    }
    return code != CV_ROOT_RETURN;
  }
};

OdeSolver::OdeSolver(OdeSystem system, double t, std::span<const double> y,
                     const OdeOptions& options)
    : memory_(std::make_unique<Memory>(Memory{.system = std::move(system),
                                              .stops = options.stops,
                                              .max_evaluations = options.max_evaluations})) {
  if (!memory_->system.tolerances && options.absolute_tolerance.size() != y.size()) {
    throw std::invalid_argument("OdeSolver needs one absolute tolerance for each unknown");
  }
  Memory& m = *memory_;
  const auto size = static_cast<sunindextype>(y.size());

  m.state = own(N_VNew_Serial(size, m.context.get()));
  vectorise(m.state.get());

  m.cvode = own(CVodeCreate(options.is_stiff ? CV_BDF : CV_ADAMS, m.context.get()));
  void* cvode = m.cvode.get();
#if SUNDIALS_VERSION_MAJOR < 7
  require(CVodeSetErrFile(cvode, nullptr));
#endif
  // CVODE copies what it is given, so the state's vector can carry the tolerances in.
  std::ranges::copy(options.absolute_tolerance, view(m.state.get()).begin());
  require(CVodeInit(cvode, Memory::rate, 0.0, m.state.get()));
  require(m.system.tolerances
              ? CVodeWFtolerances(cvode, Memory::error_weights)
              : CVodeSVtolerances(cvode, options.relative_tolerance, m.state.get()));
  if (m.system.halts) require(CVodeRootInit(cvode, 1, Memory::halt_sign));
  require(CVodeSetUserData(cvode, &m));
  if (options.is_stiff && options.is_matrix_free) {
    constexpr int krylov_vectors = 30;
    m.linear_solver =
        own(SUNLinSol_SPGMR(m.state.get(), SUN_PREC_NONE, krylov_vectors, m.context.get()));
    require(CVodeSetLinearSolver(cvode, m.linear_solver.get(), nullptr));
  } else if (options.is_stiff) {
    m.factors = Factors(size);
    m.jacobian.setZero(size, size);
    m.matrix = own(SUNDenseMatrix(size, size, m.context.get()));
    m.linear_solver = make_linear_solver(m.factors, m.context.get());
    require(CVodeSetLinearSolver(cvode, m.linear_solver.get(), m.matrix.get()));
    if (m.system.jacobian) require(CVodeSetLinSysFn(cvode, Memory::newton_matrix));
  } else {
    m.iteration = own(SUNNonlinSol_FixedPoint(m.state.get(), 0, m.context.get()));
    require(CVodeSetNonlinearSolver(cvode, m.iteration.get()));
  }
  require(CVodeSetMaxNumSteps(cvode, -1));  // The evaluations are capped instead.
  if (options.max_order > 0) require(CVodeSetMaxOrd(cvode, options.max_order));
  require(CVodeSetMaxStep(cvode, options.max_step));
  restart(t, y);
}

OdeSolver::OdeSolver(OdeSolver&&) noexcept = default;
OdeSolver& OdeSolver::operator=(OdeSolver&&) noexcept = default;
OdeSolver::~OdeSolver() = default;

void OdeSolver::restart(double t, std::span<const double> y) {
  std::ranges::copy(y, view(memory_->state.get()).begin());
  memory_->time = t;
  memory_->evaluations = 0;
  memory_->begin_stretch();
}

void OdeSolver::advance_to(double t) {
  Memory& m = *memory_;
  while (m.time < t) {
    if (m.time == m.stop) m.begin_stretch();
    if (!m.integrate_to(std::min(t, m.stop))) return;
  }
}

double OdeSolver::time() const { return memory_->time; }
std::span<const double> OdeSolver::state() const { return view(memory_->state.get()); }
std::size_t OdeSolver::evaluations() const { return memory_->evaluations; }

}  // namespace fisherflow
