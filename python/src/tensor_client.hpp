// The receiver's side of tensor_messages.hpp.
#pragma once

#include <memory>
#include <string>

#include "backends/cuda/device.hpp"

namespace weir::python {

/// The result points to the block. Letting go of it waits for the GPU, as PyTorch's own allocator
/// does: weir does not see who uses the block, and PyTorch tells the sender next that it is free.
std::shared_ptr<void> open_offered_block(detail::cuda_device& on, const std::string& handle);

}  // namespace weir::python
