#pragma once

#include <array>
#include <cstddef>
#include <xsimd/xsimd.hpp>

namespace fisherflow {

using Lanes = xsimd::batch<double>;

/// A function of two coordinates with its first and second derivatives, at a few points at once.
/// The derivative by coordinates i and j is `bend[i + j]`.
struct Jet {
  Lanes value = Lanes(0.0);
  std::array<Lanes, 2> slope{Lanes(0.0), Lanes(0.0)};
  std::array<Lanes, 3> bend{Lanes(0.0), Lanes(0.0), Lanes(0.0)};

  Jet() = default;
  explicit Jet(const Lanes& constant) : value(constant) {}
};

/// f(x), given f and its two derivatives at the value of x.
inline Jet chain(const Jet& x, const Lanes& f, const Lanes& first, const Lanes& second) {
  Jet y(f);
  y.slope = {first * x.slope[0], first * x.slope[1]};
  y.bend = {first * x.bend[0] + second * x.slope[0] * x.slope[0],
            first * x.bend[1] + second * x.slope[0] * x.slope[1],
            first * x.bend[2] + second * x.slope[1] * x.slope[1]};
  return y;
}

inline Jet operator*(double a, const Jet& x) {
  Jet y(a * x.value);
  y.slope = {a * x.slope[0], a * x.slope[1]};
  y.bend = {a * x.bend[0], a * x.bend[1], a * x.bend[2]};
  return y;
}

inline Jet operator+(const Jet& a, const Jet& b) {
  Jet y(a.value + b.value);
  y.slope = {a.slope[0] + b.slope[0], a.slope[1] + b.slope[1]};
  y.bend = {a.bend[0] + b.bend[0], a.bend[1] + b.bend[1], a.bend[2] + b.bend[2]};
  return y;
}

inline Jet operator*(const Jet& a, const Jet& b) {
  const auto slope = [&](std::size_t i) { return a.slope[i] * b.value + a.value * b.slope[i]; };
  const auto bend = [&](std::size_t i, std::size_t j) {
    return a.bend[i + j] * b.value + a.slope[i] * b.slope[j] + a.slope[j] * b.slope[i] +
           a.value * b.bend[i + j];
  };
  Jet y(a.value * b.value);
  y.slope = {slope(0), slope(1)};
  y.bend = {bend(0, 0), bend(0, 1), bend(1, 1)};
  return y;
}

inline Lanes inverse(const Lanes& x) { return 1.0 / x; }

inline Jet inverse(const Jet& x) {
  const Lanes y = inverse(x.value);
  return chain(x, y, -y * y, 2.0 * y * y * y);
}

inline Jet sqrt(const Jet& x) {
  const Lanes y = sqrt(x.value);
  return chain(x, y, 0.5 / y, -0.25 / (y * x.value));
}

inline Jet sin(const Jet& x) { return chain(x, sin(x.value), cos(x.value), -sin(x.value)); }
inline Jet cos(const Jet& x) { return chain(x, cos(x.value), -sin(x.value), -cos(x.value)); }

}  // namespace fisherflow
