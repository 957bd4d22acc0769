#pragma once

#include "memory/pool/observer.hpp"

namespace weir::detail {

/// Tells a sanitizer that only the requested bytes of live blocks may be touched.
class poisoner final : public pool_observer {
 public:
  void follow_up(const pool_event& event) noexcept override {
    if (event.what == pool_event::allocated)
      event.memory->unpoison(event.bytes.begin, event.asked_bytes);
  }

  std::shared_ptr<void> before_free(const allocation& held) override {
    return held.base->poison_later(held.offset, held.size);
  }
};

}  // namespace weir::detail
