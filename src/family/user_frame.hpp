#pragma once

#include "family/affine_frame.hpp"

namespace fisherflow {
using UserFrame = AffineFrame;
}  // namespace fisherflow
