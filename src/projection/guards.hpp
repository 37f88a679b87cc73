#pragma once

#include "fisherflow/core/errors.hpp"

// The failures that tell a flow which remedy to try.
namespace fisherflow {

/// A guard has tripped: the nodes are too few.
class TooCoarse : public NumericalError {
  using NumericalError::NumericalError;
};

/// A guard has tripped: the box is too small.
class TooNarrow : public NumericalError {
  using NumericalError::NumericalError;
};

/// A guard has tripped: the family's tails turn up where the equation would have them fall.
class TailsTurnUp : public NumericalError {
  using NumericalError::NumericalError;
};

/// The projected density has reached the edge of a fixed family, or a wall that its family
/// ignores. Nothing cures that.
class LeavesFamily : public NumericalError {
  using NumericalError::NumericalError;
};

}  // namespace fisherflow
