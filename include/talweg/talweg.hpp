#pragma once

#include "talweg/compare.hpp"
#include "talweg/design.hpp"
#include "talweg/devices.hpp"
#include "talweg/error.hpp"
#include "talweg/fit.hpp"
#include "talweg/model.hpp"
#include "talweg/table.hpp"
