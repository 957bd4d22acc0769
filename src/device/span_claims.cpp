#include "device/span_claims.hpp"

#include <map>
#include <utility>

#include "device/access.hpp"

namespace weir::detail {
namespace {

struct claim {
  std::shared_ptr<const char> token;
  std::size_t count = 0;
};

using block_name = std::pair<const region*, std::size_t>;
using claim_map = std::map<block_name, claim>;

/// Null until the thread has made a claim, and once it is ending.
thread_local claim_map* own_claims = nullptr;

struct claims_of_a_thread {
  claims_of_a_thread() { own_claims = &all; }
  ~claims_of_a_thread() { own_claims = nullptr; }
  claim_map all;
};

block_name name_of(span memory) {
  const location place = access::locate(memory);
  return {place.base, place.block_offset};
}

}  // namespace

void span_claims::add(span whole) {
  thread_local claims_of_a_thread made;
  if (own_claims == nullptr) return;
  if (!token_) token_ = std::make_shared<char>();
  claim& own = (*own_claims)[name_of(whole)];
  if (own.token != token_) own = {token_};  // the place was another buffer's
  ++own.count;
}

bool span_claims::has_another_threads(span whole) const {
  long others = token_.use_count() - 1;
  if (own_claims != nullptr) {
    const auto own = own_claims->find(name_of(whole));
    if (own != own_claims->end() && own->second.token == token_) --others;
  }
  return others > 0;
}

void end_claim(span used) noexcept {
  if (own_claims == nullptr) return;
  const auto own = own_claims->find(name_of(used));
  if (own != own_claims->end() && --own->second.count == 0) own_claims->erase(own);
}

void end_all_claims() noexcept {
  if (own_claims != nullptr) own_claims->clear();
}

}  // namespace weir::detail
