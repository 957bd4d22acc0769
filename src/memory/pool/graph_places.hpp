#pragma once

#include <optional>

#include "memory/pool/pool_parts.hpp"

namespace weir::detail {

struct graph_place {
  run place;
  std::size_t own_bytes;  ///< How much of it the graph's memory has already.
};

/// For a lane's request. Whatever a graph touches is lost to all others, so this is the place that
/// adds the least to that. Nothing if none has any of the graph's free blocks in it.
std::optional<graph_place> best_place_in_graph(const pool_parts& pool, const request& want);

/// Makes a live block of each place. Throws `weir::error` unless they are all free and the lane's.
std::vector<block_id> retake_places(pool_parts& pool, stream_id lane, std::span<const run> places);

}  // namespace weir::detail
