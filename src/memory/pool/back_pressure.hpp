#pragma once

#include "memory/pool/pool_parts.hpp"

namespace weir::detail {

/// For memory that is reused once finished. The host can enqueue copies faster than a device runs
/// them, and a loop would then take more memory in every round. So if the asker's unfinished frees
/// have piled up, this waits a bounded time for the older half. Returns whether it waited.
bool hold_back_the_host(pool_parts& pool, stream_id asker, may_unlock lock);

}  // namespace weir::detail
