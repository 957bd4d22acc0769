#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/locks.hpp"

namespace weir::detail {

/// Gives everyone who asks for a key the same object, for as long as anyone holds it.
template <class Key, class Value>
class weak_cache {
 public:
  /// The one cache of this type. It is never destroyed, so it works during static destruction.
  static weak_cache& instance() {
    static auto* const cache = new weak_cache;
    return *cache;
  }

  template <class Make>
  std::shared_ptr<Value> find_or(const Key& key, Make make) {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& each) { return each.second.expired(); });
    std::shared_ptr<Value> found = entries_[key].lock();
    if (!found) entries_[key] = found = make();
    return found;
  }

 private:
  long_lock mutex_;
  std::map<Key, std::weak_ptr<Value>> entries_;
};

}  // namespace weir::detail
