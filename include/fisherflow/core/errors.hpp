#pragma once

#include <stdexcept>

namespace fisherflow {

/// The user's input is wrong: exit status 2. The message names the place, then the cause.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A method could not reach a result that it can vouch for: exit status 3.
class NumericalError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fisherflow
