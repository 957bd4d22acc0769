#pragma once

#include <cstddef>

namespace weir {

/// How often this thread has called `operator new`, which heap_count.cpp replaces.
std::size_t heap_allocations();

}  // namespace weir
