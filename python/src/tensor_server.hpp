// PyTorch sends a tensor to another process as bytes, and CUDA shares pages only as open files. So
// those bytes name a socket, at which a thread of the sender's hands out the files.
#pragma once

#include <memory>
#include <string>

#include "memory/pool/pool_state.hpp"

namespace weir::python {

std::string offer_block(detail::pool_state& from, void* address);
/// The result points to the block.
std::shared_ptr<void> open_offered_block(detail::device_state& on, const std::string& handle);

}  // namespace weir::python
