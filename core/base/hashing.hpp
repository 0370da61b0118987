#pragma once

#include "talweg/backend/hashing.hpp"
