// What a Lotus worker passes to the command of its `--external-pc2`.
#pragma once

#include <optional>
#include <string>

#include <weir/poseidon.hpp>

namespace weir::cli {

/// The value of `EXTSEAL_PC2_name`. Throws `weir::invalid_argument` if it has none.
std::string lotus_variable(const std::string& name);
/// From PreCommit1's output. It warns if that is set, but has none.
std::optional<poseidon::node> lotus_comm_d();

}  // namespace weir::cli
