#pragma once

#include <weir/poseidon.hpp>

struct weir_hasher {
  weir::poseidon::hasher hasher;
};
