#pragma once

#include "family/affine_frame.hpp"
