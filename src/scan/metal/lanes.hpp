#pragma once

#include <string>
#include <utility>

#include "backends/metal/device.hpp"
#include "backends/metal/kernel.hpp"
#include "scan/runs.hpp"

namespace weir::detail {

struct metal_run_kernel {
  objc::ref pipeline;
  unsigned lanes;
};

/// Builds `text_for(lanes)` for the most lanes that work, which is known only once it is built.
template <class Text>
metal_run_kernel build_metal_kernel(const device& owner, item_layout item, const char* name,
                                    Text text_for) {
  objc::id gpu = metal_device_of(owner).handle();
  for (std::size_t most = 1024;;) {
    const unsigned lanes = lanes_for(item, most);
    objc::ref pipeline = compile_metal_kernel(
        gpu, "#include <metal_stdlib>\nusing namespace metal;\n" + text_for(lanes), name);
    most = mtl::max_group_threads(pipeline.get());
    if (lanes <= most || lanes == 1) return {std::move(pipeline), lanes};
  }
}

}  // namespace weir::detail
