#include "passes.hpp"

#include "../back_ends.hpp"

std::unique_ptr<passes> load_passes(const weir::device& device) {
  return load_for(device);
}
