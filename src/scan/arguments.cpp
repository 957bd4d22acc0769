#include "scan/arguments.hpp"

#include <string>

#include <weir/error.hpp>

#include "core/sizes.hpp"

namespace weir::detail {

location aligned_part(location workspace) {
  if (workspace.size == 0) return workspace;
  workspace.offset += round_up(start_of(workspace), workspace_alignment) - start_of(workspace);
  workspace.size -= workspace_alignment;
  return workspace;
}

operand take_number(const algorithm_call& call, const char* name, span given) {
  if (given.empty()) return {name, {}};
  if (given.size() != 4 && given.size() != 8) {
    throw invalid_argument(std::string(name) + " has " + std::to_string(given.size()) +
                           " bytes; give a span of just its 4 or 8");
  }
  const operand taken = call.take(name, given, given.size());
  check_aligned(taken, given.size());
  return taken;
}

}  // namespace weir::detail
