// The sender's side of tensor_messages.hpp.
#pragma once

#include <string>

#include "memory/pool/pool_state.hpp"

namespace weir::python {

/// The block stays awake until it has been mapped, and then for as long as it is.
/// Throws `weir::error` if it sleeps.
std::string offer_block(detail::pool_state& from, void* address);
void withdraw_offer(void* address) noexcept;
/// Takes in all that receivers have said so far.
void settle_offers();

}  // namespace weir::python
