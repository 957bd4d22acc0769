// What scans and selections ask of their arguments alike.
#pragma once

#include <cstddef>

#include "device/operands.hpp"

namespace weir::detail {

/// Up to here a call is one launch and has no workspace.
inline constexpr std::size_t small_scan_items = 16'384;
inline constexpr std::size_t workspace_alignment = 64;

/// What callers are asked for, so that the engine's bytes fit at any address.
template <class Engine>
std::size_t asked_workspace_bytes(const Engine& engine, std::size_t count) noexcept {
  return count <= small_scan_items ? 0 : engine.workspace_bytes(count) + workspace_alignment;
}

/// The engine's bytes in those.
location aligned_part(location workspace);

/// An unsigned integer of 4 or 8 bytes; or nothing, for an empty span.
operand take_number(const algorithm_call& call, const char* name, span given);

}  // namespace weir::detail
