// Reads the data of a Python pickle.

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "trace/read/limits.hpp"
#include "trace/read/plain_data.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {

/// The stack machine that a pickle is a program for.
class plain_data::machine {
 public:
  machine(plain_data& out, std::string_view bytes) : out_(out), bytes_(bytes) {}

  value run() {
    for (;;) {
      opcode_at_ = at_;
      const auto opcode = static_cast<std::uint8_t>(number(1));
      if (opcode == 0x2e) return pop();  // STOP
      execute(opcode);
    }
  }

 private:
  void execute(std::uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 0x80: return check_protocol(number(1));                    // PROTO
      case 0x95: take(8); return;                                     // FRAME
      case 0x28: return mark();                                       // MARK
      case 0x94: return remember(memo_.size());                       // MEMOIZE
      case 0x71: return remember(number(1));                          // BINPUT
      case 0x72: return remember(number(4));                          // LONG_BINPUT
      case 0x68: return recall(number(1));                            // BINGET
      case 0x6a: return recall(number(4));                            // LONG_BINGET
      case 0x7d: return push(make(kind::dictionary));                 // EMPTY_DICT
      case 0x5d: return push(make(kind::list));                       // EMPTY_LIST
      case 0x61: return add_to(kind::list, 1);                        // APPEND
      case 0x65: return add_to(kind::list, pop_mark());               // APPENDS
      case 0x73: return add_to(kind::dictionary, 2);                  // SETITEM
      case 0x75: return add_to(kind::dictionary, pop_mark());         // SETITEMS
      case 0x29: return make_tuple(0);                                // EMPTY_TUPLE
      case 0x85: case 0x86: case 0x87: return make_tuple(opcode - 0x84U);  // TUPLE1 to TUPLE3
      case 0x74: return make_tuple(pop_mark());                       // TUPLE
      case 0x4b: return push({kind::integer, small(number(1))});      // BININT1
      case 0x4d: return push({kind::integer, small(number(2))});      // BININT2
      case 0x4a: return push_signed(take(4));                         // BININT
      case 0x8a: return push_signed(take(number(1)));                 // LONG1
      case 0x8b: return push_signed(take(number(4)));                 // LONG4
      case 0x8c: return push_text(take(number(1)));                   // SHORT_BINUNICODE
      case 0x58: return push_text(take(number(4)));                   // BINUNICODE
      case 0x8d: return push_text(take(number(8)));                   // BINUNICODE8
      case 0x47: return push_real(take(8));                           // BINFLOAT
      case 0x4e: return push({});                                     // NONE
      case 0x88: case 0x89: return push({kind::integer, 0x89 - opcode});  // NEWTRUE, NEWFALSE
      case 0x63: case 0x93: case 0x52: case 0x62: case 0x81: case 0x51:
        refuse("refers to Python code, so it is not a memory snapshot; nothing was run");
      default: refuse(fmt::format("has the opcode {:#04x}, which no memory snapshot uses", opcode));
    }
    // clang-format on
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw bad_trace(fmt::format("byte {}: the pickle {}", opcode_at_, reason));
  }

  /// For indices and lengths, which the size of the file bounds.
  static std::int64_t small(std::size_t count) { return static_cast<std::int64_t>(count); }

  std::string_view take(std::size_t count) {
    if (count > bytes_.size() - at_) refuse("is cut short");
    at_ += count;
    return {bytes_.data() + at_ - count, count};
  }

  static std::uint64_t little_endian(std::string_view bytes) {
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      bits |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
    }
    return bits;
  }

  std::uint64_t number(std::size_t width) { return little_endian(take(width)); }

  void check_protocol(std::uint64_t protocol) const {
    if (protocol < 2 || protocol > 5) refuse(fmt::format("has protocol {}, not 2 to 5", protocol));
  }

  void push(value item) { stack_.push_back(item); }

  void need(std::size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) refuse("is corrupt");
  }

  value pop() {
    need(1);
    const value top = stack_.back();
    stack_.pop_back();
    return top;
  }

  void check_depth(std::size_t depth) const {
    if (depth <= trace_limits::nesting) return;
    refuse(fmt::format("is nested deeper than the limit of {}", trace_limits::nesting));
  }

  void mark() {
    marks_.push_back(stack_.size());
    check_depth(marks_.size());
  }

  /// Gives the number of values above it.
  std::size_t pop_mark() {
    if (marks_.empty()) refuse("is corrupt");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(std::size_t index) {
    need(1);
    if (index > at_) refuse("is corrupt");  // no pickler skips that far ahead
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = stack_.back();
  }

  void recall(std::size_t index) {
    if (index >= memo_.size()) refuse("is corrupt");
    push(memo_[index]);
  }

  value make(kind is) {
    const std::size_t count = out_.containers_.size();
    if (count >
        trace_limits::pickle_containers_freely + at_ / trace_limits::pickle_bytes_per_container) {
      refuse("has more containers for its size than the limit allows");
    }
    out_.containers_.emplace_back();
    return {is, small(count)};
  }

  void move_into(value target, std::size_t count) {
    container& into = out_.containers_[target.index()];
    const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
    for (auto item = first; item != stack_.end(); ++item) {
      if (item->is() < kind::list) continue;
      into.depth = std::max(into.depth, out_.containers_[item->index()].depth + 1);
    }
    check_depth(into.depth);
    into.items.insert(into.items.end(), first, stack_.end());
    stack_.erase(first, stack_.end());
  }

  void add_to(kind expected, std::size_t count) {
    need(count + 1);
    const value target = stack_[stack_.size() - count - 1];
    if (target.is() != expected || (expected == kind::dictionary && count % 2 != 0))
      refuse("is corrupt");
    move_into(target, count);
  }

  void make_tuple(std::size_t count) {
    need(count);
    const value tuple = make(kind::list);
    move_into(tuple, count);
    push(tuple);
  }

  void push_text(std::string_view text) {
    push({kind::text, small(out_.texts_.size())});
    out_.texts_.push_back(text);
  }

  void push_real(std::string_view big_endian) {
    push({kind::real, small(out_.reals_.size())});
    out_.reals_.push_back(
        std::bit_cast<double>(little_endian(std::string(big_endian.rbegin(), big_endian.rend()))));
  }

  void push_signed(std::string_view bytes) {
    if (bytes.size() < 8) {
      const auto unused = static_cast<unsigned>(64 - 8 * bytes.size()) % 64;
      const auto whole = static_cast<std::int64_t>(little_endian(bytes) << unused) >> unused;
      return push({kind::integer, whole});
    }
    // A ninth byte only says that a 64-bit handle is not negative.
    if (bytes.size() > 9 || (bytes.size() == 9 && bytes[8] != 0)) return push({});
    push({kind::wide_integer, small(out_.wide_integers_.size())});
    out_.wide_integers_.push_back(static_cast<std::int64_t>(little_endian(bytes.substr(0, 8))));
  }

  plain_data& out_;
  std::string_view bytes_;
  std::size_t at_ = 0;
  std::size_t opcode_at_ = 0;
  std::vector<value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<value> memo_;
};

plain_data plain_data::from_pickle(std::string_view bytes) {
  plain_data made;
  made.root_ = machine(made, bytes).run();
  return made;
}

}  // namespace weir::detail
