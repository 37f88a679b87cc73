#pragma once

#include <array>
#include <cmath>
#include <random>
#include <span>
#include <vector>

// A bootstrap particle filter as one would write it by hand: scalar, with the model compiled in,
// Euler's step, the standard library's random numbers, and systematic resampling at every datum.
namespace fisherflow {

struct CubicSensor {
  using State = std::array<double, 1>;

  /// exp(x^2 - x^4), by rejection from the standard normal law.
  static State start(auto& normal, auto& uniform) {
    for (;;) {
      const double x = normal();
      if (uniform() < std::exp(-std::pow(x * x - 0.75, 2))) return {x};
    }
  }
  static State step(const State& x, double /*h*/, double increment) {
    return {x[0] + 0.4 * increment};
  }
  static double sensor(const State& x) { return 0.8 * x[0] * x[0] * x[0]; }
};

struct VanDerPol {
  using State = std::array<double, 2>;

  static State start(auto& normal, auto& /*uniform*/) { return {normal(), normal()}; }
  static State step(const State& x, double h, double increment) {
    return {x[0] + h * x[1], x[1] + h * (0.3 * (1.0 - x[0] * x[0]) * x[1] - x[0]) + increment};
  }
  static double sensor(const State& x) { return x[0]; }
};

/// The posterior mean of the first state after each increment of dY = sensor dt + dV.
template <class Signal>
std::vector<double> bootstrap_means(std::span<const double> increments, double h,
                                    std::size_t count) {
  std::mt19937_64 random(1);
  auto normal = [&, law = std::normal_distribution<double>()]() mutable { return law(random); };
  auto uniform = [&] { return std::uniform_real_distribution<double>()(random); };
  std::vector<typename Signal::State> particles(count);
  for (auto& x : particles) x = Signal::start(normal, uniform);
  auto moved = particles;
  std::vector<double> cumulative(count);
  std::vector<double> means;
  const double root = std::sqrt(h);
  for (const double increment : increments) {
    double mass = 0.0;
    double sum = 0.0;
    for (std::size_t i = 0; i < count; ++i) {
      moved[i] = Signal::step(particles[i], h, root * normal());
      const double reading = Signal::sensor(moved[i]);
      const double weight = std::exp(reading * (increment - 0.5 * h * reading));
      cumulative[i] = mass += weight;
      sum += weight * moved[i][0];
    }
    means.push_back(sum / mass);
    const double spacing = mass / static_cast<double>(count);
    double mark = spacing * uniform();
    for (std::size_t i = 0, parent = 0; i < count; ++i, mark += spacing) {
      while (parent + 1 < count && cumulative[parent] < mark) ++parent;
      particles[i] = moved[parent];
    }
  }
  return means;
}

}  // namespace fisherflow
