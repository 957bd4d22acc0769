#include <algorithm>
#include <bit>

#include <weir/error.hpp>

#include "baseline.hpp"

namespace weir::bench {
namespace {

#if defined(__x86_64__)

using word = unsigned long long;

inline uint256 wrapped(word a, word b, word c, word d) {
  const auto& order = detail::field_order;
  std::array<word, 4> less{a, b, c, d};
  asm("subq 0(%[p]), %0\n sbbq 8(%[p]), %1\n sbbq 16(%[p]), %2\n sbbq 24(%[p]), %3\n"
      "cmovc %[a], %0\n cmovc %[b], %1\n cmovc %[c], %2\n cmovc %[d], %3"
      : "+&r"(less[0]), "+&r"(less[1]), "+&r"(less[2]), "+&r"(less[3])
      : [p] "r"(order.data()), [a] "r"(a), [b] "r"(b), [c] "r"(c), [d] "r"(d), "m"(order)
      : "cc");
  return {less[0], less[1], less[2], less[3]};
}

/// t += x * factor, on two carry chains at once.
inline void add_row(word& t0, word& t1, word& t2, word& t3, word& t4, const uint256& x,
                    word factor) {
  word low = 0;
  word high = 0;
  asm("xorl %k[low], %k[low]\n"
      "mulx 0(%[x]), %[low], %[high]\n adox %[low], %0\n adcx %[high], %1\n"
      "mulx 8(%[x]), %[low], %[high]\n adox %[low], %1\n adcx %[high], %2\n"
      "mulx 16(%[x]), %[low], %[high]\n adox %[low], %2\n adcx %[high], %3\n"
      "mulx 24(%[x]), %[low], %[high]\n adox %[low], %3\n adcx %[high], %4\n"
      "movl $0, %k[low]\n adox %[low], %4"
      : "+&r"(t0), "+&r"(t1), "+&r"(t2), "+&r"(t3), "+&r"(t4), [low] "=&r"(low), [high] "=&r"(high)
      : [x] "r"(x.data()), "d"(factor), "m"(x)
      : "cc");
}

inline uint256 product(const uint256& a, const uint256& b) {
  std::array<word, 8> t{};
#pragma GCC unroll 4
  for (std::size_t i = 0; i < 4; ++i) {
    add_row(t[i], t[i + 1], t[i + 2], t[i + 3], t[i + 4], a, b[i]);
    add_row(t[i], t[i + 1], t[i + 2], t[i + 3], t[i + 4], detail::field_order,
            t[i] * 0xFFFF'FFFE'FFFF'FFFF);
  }
  return wrapped(t[4], t[5], t[6], t[7]);
}

inline uint256 sum_of(uint256 a, const uint256& b) {
  asm("addq %4, %0\n adcq %5, %1\n adcq %6, %2\n adcq %7, %3"
      : "+&r"(a[0]), "+&r"(a[1]), "+&r"(a[2]), "+&r"(a[3])
      : "rm"(b[0]), "rm"(b[1]), "rm"(b[2]), "rm"(b[3])
      : "cc");
  return wrapped(a[0], a[1], a[2], a[3]);
}

#else

inline uint256 product(const uint256& a, const uint256& b) {
  using detail::field;
  return std::bit_cast<uint256>(std::bit_cast<field>(a) * std::bit_cast<field>(b));
}

inline uint256 sum_of(const uint256& a, const uint256& b) {
  return std::bit_cast<uint256>(detail::add_nodes(std::bit_cast<node>(a), std::bit_cast<node>(b)));
}

#endif

using number = uint256;
#define MUL product
#define ADD sum_of
#define TABLE
#include "baseline_hash.h"

}  // namespace

uint256 baseline_product(const uint256& a, const uint256& b) {
  return product(a, b);
}

uint256 baseline_sum(const uint256& a, const uint256& b) {
  return sum_of(a, b);
}

uint256 to_montgomery(const node& value) {
  static const uint256 r_squared = detail::field(2).power({256}).montgomery();
  if (!detail::in_field(value)) throw error("a node is not in the field");
  return product(std::bit_cast<uint256>(value), r_squared);
}

node from_montgomery(const uint256& value) {
  return std::bit_cast<node>(product(value, {1}));
}

node baseline_hash(const std::vector<uint256>& table, std::span<const node> inputs) {
  const detail::permutation& rules = detail::permutation::of(inputs.size());
  std::array<uint256, 12> state{rules.tag.montgomery()};
  std::transform(inputs.begin(), inputs.end(), state.begin() + 1, to_montgomery);
  return from_montgomery(baseline_permute(table.data(), state.data(), static_cast<int>(rules.width),
                                          static_cast<int>(rules.partial_rounds)));
}

}  // namespace weir::bench
