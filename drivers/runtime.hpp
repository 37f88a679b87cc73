#pragma once

#include "fisherflow/run/runtime.hpp"
