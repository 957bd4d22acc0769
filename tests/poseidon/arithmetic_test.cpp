// The kernels' arithmetic and the host's, beside Boost.Multiprecision.

#include <numeric>

#include <boost/multiprecision/cpp_int.hpp>

#include "poseidon/fixture.hpp"
#include "poseidon/plain_ifma.hpp"
#include "poseidon/scalar.hpp"
#include "poseidon/step_words.hpp"

namespace weir::test {
namespace {

namespace kernel = detail::poseidon_scalar;
using big = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                          boost::multiprecision::et_off>;

class arithmetic : public testing::Test {
 protected:
  /// Below `limit`, and made mostly of limbs that are empty or full, so that carries run far.
  big extreme(const big& limit, int limb_bits) {
    if (random_() % 3 == 0) return limit - 1 - random_() % 2;
    big value = 0;
    for (int bit = 0; bit < 256; bit += limb_bits) {
      const std::uint64_t full = UINT64_MAX >> (64 - limb_bits);
      const std::array choices{std::uint64_t{0}, full, full, random_() & full};
      value |= big(choices.at(random_() % 4)) << bit;
    }
    return value % limit;
  }

  static node as_node(const big& value) {
    node made{};
    export_bits(value, made.begin(), 8, false);
    return made;
  }

  static big as_big(const detail::field& value) {
    const node bytes = value.to_node();
    big made;
    import_bits(made, bytes.begin(), bytes.end(), 8, false);
    return made;
  }

  const big order_{"0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001"};
  const big any_node_ = big(1) << 256;
  std::mt19937_64 random_{1};
};

struct limbs_of_29_bits {
  using element = kernel::element;
  using slot_file = kernel::slot_file;
  static constexpr detail::limb_form form = detail::limb_form::bits_29;
  static constexpr int bits = 29;
  static constexpr detail::radices radices{261, 58};
  static constexpr int most_orders = 2;  // that a value may have
};

struct limbs_of_52_bits {
  using element = plain_ifma::element;
  using slot_file = plain_ifma::slot_file;
  static constexpr detail::limb_form form = detail::limb_form::bits_52;
  static constexpr int bits = 52;
  static constexpr detail::radices radices{260, 52};
  static constexpr int most_orders = 3;
};

template <class Form>
class arithmetic_in : public arithmetic {
 protected:
  using element = typename Form::element;

  static element element_of(big value) {
    element made{};
    for (auto& limb : made.at) {
      limb = static_cast<std::uint64_t>(value % (big(1) << Form::bits));
      value >>= Form::bits;
    }
    return made;
  }

  /// It must be `exact` over 2^shift in the field, and as small as the next step needs.
  void expect_reduced(const element& found, const big& exact, std::size_t shift) const {
    big value = 0;
    for (std::size_t i = 0; i < std::size(found.at); ++i)
      value += big(found.at[i]) % (big(1) << Form::bits) << Form::bits * i;
    ASSERT_TRUE((value << shift) % order_ == exact % order_) << exact;
    ASSERT_TRUE(value < value_limit_) << exact;
  }

  void check_step(const detail::hash_step& step, const std::vector<big>& values) const {
    big exact = as_big(step.key);
    std::vector<element> slots;
    for (std::size_t i = 0; i < values.size(); ++i) {
      slots.push_back(element_of(values[i]));
      exact += values[i] * as_big(step.terms[i].factor);
    }
    std::vector<unsigned> numbers(values.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    const auto [key, factors] = detail::write_numbers(step, Form::form);
    const typename Form::slot_file file{slots.data(), nullptr, 0};
    const auto count = static_cast<unsigned>(values.size());
    if (step.small) {
      expect_reduced(
          sum_of_small_products(file, {count, key.data(), numbers.data(), factors.data()}), exact,
          Form::radices.small);
    } else {
      expect_reduced(sum_of_products(file, {count, key.data(), numbers.data(), factors.data()}),
                     exact, Form::radices.full);
    }
  }

  /// Values whose limbs are full where they meet a limb of that sign in the column, and else empty.
  [[nodiscard]] std::vector<big> worst_values(const detail::hash_step& step, int column,
                                              bool negative) const {
    const big radix = big(1) << Form::bits;
    std::vector<big> values;
    for (const detail::hash_step::term& each : step.terms) {
      big& value = values.emplace_back();
      for (int j = 0; j <= column && (j + 1) * Form::bits < 256; ++j) {
        const big limb = (as_big(each.factor) >> Form::bits * (column - j)) % radix;
        if ((limb >= radix / 2) == negative) value += (radix - 1) << Form::bits * j;
      }
    }
    return values;
  }

  const big value_limit_ = Form::most_orders * order_;
};

using limb_forms = testing::Types<limbs_of_29_bits, limbs_of_52_bits>;
TYPED_TEST_SUITE(arithmetic_in, limb_forms);

TYPED_TEST(arithmetic_in, products_and_squares_are_right_for_any_value) {
  for (std::size_t i = 0; i < repeats(10'000); ++i) {
    const big a = i == 0 ? 0 : this->extreme(this->value_limit_, TypeParam::bits);
    const big b = this->extreme(this->value_limit_, TypeParam::bits);
    const std::array both{this->element_of(a), this->element_of(b)};
    this->expect_reduced(multiply(both.data(), &both[1]), a * b, TypeParam::radices.full);
    this->expect_reduced(square(both.data()), a * a, TypeParam::radices.full);
  }
}

TYPED_TEST(arithmetic_in, no_step_of_any_hash_overflows) {
  if (sanitized) GTEST_SKIP() << "this takes too long under a sanitizer";
  for (const std::size_t arity : detail::poseidon_arities) {
    for (const auto& step : schedule_hash(detail::permutation::of(arity), TypeParam::radices)) {
      for (const int column : {256 / TypeParam::bits - 1, 256 / TypeParam::bits}) {
        this->check_step(step, this->worst_values(step, column, false));
        this->check_step(step, this->worst_values(step, column, true));
      }
      std::vector<big> values(step.terms.size(), this->value_limit_ - 1);
      this->check_step(step, values);
      for (big& each : values) each = this->extreme(this->value_limit_, TypeParam::bits);
      this->check_step(step, values);
    }
  }
}

TEST_F(arithmetic, factors_that_could_overflow_are_refused) {
  big halves = 0;
  for (int i = 0; i < 8; ++i) halves = (halves << 29) + (1 << 28);
  const detail::hash_step step{false, {}, {23, {0, detail::field(as_node(halves))}}};
  EXPECT_THAT([&] { write_numbers(step, detail::limb_form::bits_29); },
              ThrowsMessage<error>(HasSubstr("overflow")));
}

TEST_F(arithmetic, the_ifma_kernel_gives_the_plain_hash_in_its_plain_form) {
  for (const std::uint32_t arity : detail::poseidon_arities) {
    std::vector<node> in = random_nodes(std::size_t{4} * arity);
    std::fill_n(in.begin(), arity, as_node(order_ - 1));
    std::fill_n(in.begin() + arity, arity, node());
    std::vector<node> out(4);
    const detail::host_hashes job{step_words(arity, detail::limb_form::bits_52).data(),
                                  reinterpret_cast<const unsigned*>(in.data()),
                                  reinterpret_cast<unsigned*>(out.data()),
                                  arity,
                                  arity,
                                  1};
    EXPECT_FALSE(plain_ifma::hash_range(job, 0, out.size()));
    for (std::size_t i = 0; i < out.size(); ++i)
      EXPECT_EQ(out[i], hash_plainly(std::span(in).subspan(i * arity, arity)));
    in.back() = as_node(order_);
    EXPECT_TRUE(plain_ifma::hash_range(job, 3, 4));
  }
}

TEST_F(arithmetic, no_two_lanes_of_a_block_share_a_word_or_a_bank) {
  constexpr unsigned lanes = 64;
  constexpr unsigned shared_count = 5;
  std::vector<unsigned> shared(std::size_t{lanes} * shared_count * kernel::limbs);
  for (unsigned lane = 0; lane < lanes; ++lane) {
    kernel::element value{};
    std::fill_n(value.at, kernel::limbs, lane + 1);
    const kernel::slot_file slots{nullptr, &shared[kernel::shared_offset(lane, shared_count)],
                                  shared_count};
    for (unsigned slot = 0; slot < shared_count; ++slot) store(slots, slot, &value);
  }
  for (std::size_t i = 0; i < shared.size(); ++i)
    ASSERT_EQ(shared[i] - 1, i / (shared.size() / 2) * 32 + i % 32);
}

TEST_F(arithmetic, sums_and_the_range_check_are_right_in_kernels_and_on_the_host) {
  for (int i = 0; i < 3000; ++i) {
    const big a = extreme(order_, i % 2 == 0 ? 32 : 64);
    const big b = i % 5 == 0 ? (order_ - a - i % 2 + order_) % order_ : extreme(order_, 32);
    const big outside = order_ + extreme(any_node_ - order_, 32) * (i % 3 == 0 ? 0 : 1);
    alignas(4) std::array nodes{as_node(a), as_node(b), as_node(outside), node()};
    auto* const words = reinterpret_cast<unsigned*>(nodes.data());
    EXPECT_EQ(kernel::add_node(words, words + 8, words + 24, 0), 0);
    ASSERT_EQ(nodes[3], as_node((a + b) % order_));
    ASSERT_EQ(detail::add_nodes(nodes[0], nodes[1]), nodes[3]);
    ASSERT_EQ(detail::subtract_nodes(nodes[3], nodes[1]), nodes[0]);
    ASSERT_EQ((detail::field(nodes[0]) * detail::field(nodes[1])).to_node(),
              as_node(a * b % order_));
    ASSERT_NE(kernel::add_node(words, words + 16, words + 24, 0), 0);
    ASSERT_NE(kernel::add_node(words + 16, nullptr, words + 24, 0), 0);
    ASSERT_TRUE(detail::in_field(nodes[0]) && !detail::in_field(nodes[2]));
  }
}

TEST(poseidon, the_constants_are_the_known_ones) {
  NEEDS_POSEIDON_DATA;
  int checked = 0;
  for (const auto& each : known_answers()["constants"]) {
    if (each["arity"] != 2 && each["arity"] != 8 && each["arity"] != 11) continue;
    const detail::permutation& rules = detail::permutation::of(each["arity"]);
    std::string bytes;
    for (const auto& round : rules.constants) {
      for (const auto& key : round)
        bytes.append(std::bit_cast<std::array<char, 32>>(key.to_node()).data(), 32);
    }
    EXPECT_EQ(sha256_of(bytes), each["round_constants_sha256"].get<std::string>());
    EXPECT_EQ(hex_of(rules.matrix.back().back().to_node()), each["mds_last"].get<std::string>());
    ++checked;
  }
  EXPECT_EQ(checked, 3);
}

}  // namespace
}  // namespace weir::test
