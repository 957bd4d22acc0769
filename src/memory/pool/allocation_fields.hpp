// What an `allocation` has beside its block's id: a stream, a view, and two marks.
#pragma once

#include <weir/buffer.hpp>

#include "memory/pool/core/views.hpp"

namespace weir::detail {

inline constexpr std::uint64_t graphs_mark = std::uint64_t{1} << 62;
inline constexpr std::uint64_t label_mark = std::uint64_t{1} << 63;

/// No view has this id. It marks a block that a `pool_wrapper` has handed out.
inline constexpr view_id outer_view = 0x3fff;

inline std::uint64_t fields_of(block_id first, stream_id home, view_id view = no_view) {
  return first | std::uint64_t{home} << 32 | std::uint64_t{view} << 48;
}

inline stream_id home_of(const allocation& held) {
  return static_cast<stream_id>(held.stream());
}

inline view_id view_of(const allocation& held) {
  return static_cast<view_id>((held.block_and_stream & ~(graphs_mark | label_mark)) >> 48);
}

inline bool is_outer(const allocation& held) {
  return view_of(held) == outer_view;
}

inline bool is_a_graphs(const allocation& held) {
  return (held.block_and_stream & graphs_mark) != 0;
}

/// It has neither a view nor a mark.
inline bool is_plain(const allocation& held) {
  return held.block_and_stream >> 48 == 0;
}

}  // namespace weir::detail
