// Random multi-stream programs, run on `sim` beside a plain model.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weir::test {

/// Any numbers will do. The first step chooses the device and the pools; in each later one, the
/// first number chooses what to do and the others its arguments.
using program_step = std::array<std::uint32_t, 4>;
using program = std::vector<program_step>;

/// Throws if the pool does anything wrong. With `failing_call`, that driver call fails; the result
/// then says whether the program got that far.
bool run_program(const program& steps, std::optional<std::size_t> failing_call = std::nullopt);

}  // namespace weir::test
