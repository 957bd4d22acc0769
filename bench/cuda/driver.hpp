// What the pool finds in the CUDA driver: which pages, and at what cost.
#pragma once

#include <cuda.h>

#include <optional>

#include <weir/device.hpp>

namespace weir::bench {

/// Of the page under a pool's block. Nothing if pools have segments.
std::optional<CUmemAllocationProp> page_kind_of(const device& gpu);
void name_page_kind(const device& gpu);

/// Each call that a pool makes, on an idle GPU and beside a kernel.
void time_driver_calls(const device& gpu);

}  // namespace weir::bench
