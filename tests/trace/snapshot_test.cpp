#include <random>

#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

using namespace std::string_literals;

// A pickler for protocol 2, which PyTorch's C++ side writes and no real trace here has.

std::string little_endian(std::uint64_t value, std::size_t width) {
  std::string bytes;
  for (; bytes.size() < width; value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

std::string text(const std::string& value) {
  return "X" + little_endian(value.size(), 4) + value;
}

std::string number(std::uint64_t value) {
  return value < 1U << 31 ? "J" + little_endian(value, 4) : "\x8a\x09" + little_endian(value, 9);
}

std::string list(const std::vector<std::string>& items) {
  std::string bytes = "](";
  for (const std::string& each : items) bytes += each;
  return bytes + "e";
}

std::string entry(const std::string& action, std::uint64_t address, std::uint64_t size,
                  std::uint64_t stream = 0) {
  return "}q\x01(" + text("action") + text(action) + text("addr") + number(address) + text("size") +
         number(size) + text("stream") + number(stream) + "u" + text("unknown") + "N)\x88\x87s";
}

std::string segment(std::uint64_t device, std::uint64_t size) {
  return "}(" + text("device") + number(device) + text("total_size") + number(size) + "u";
}

std::string snapshot(const std::vector<std::string>& segments,
                     const std::vector<std::string>& devices) {
  return "\x80\x02}(" + text("segments") + list(segments) + text("device_traces") + list(devices) +
         "u.";
}

std::string two_streams() {
  return snapshot({segment(1, 9000), segment(0, 77)},
                  {list({entry("alloc", 1, 5)}),
                   list({entry("segment_map", 0, 6000), entry("alloc", 10, 100, UINT64_MAX),
                         entry("free_requested", 10, 100), entry("alloc", 20, 200, 7),
                         entry("free_completed", 10, 100), entry("annotate", 20, 0),
                         entry("segment_unmap", 0, 1000), entry("oom", 0, 512)}),
                   list({})});
}

TEST(snapshot, the_busiest_device_is_read_and_a_block_lives_until_its_free_completes) {
  const auto read = trace_of(two_streams());
  EXPECT_EQ(read.device, 1);
  EXPECT_EQ(read.other_devices, 1U);
  EXPECT_EQ(read.allocations, 2U);
  EXPECT_EQ(read.frees, 1U);
  EXPECT_EQ(read.streams, 2U);
  EXPECT_EQ(read.peak_live_bytes, 300U);
  EXPECT_EQ(read.bytes_at_start, 4000);
  EXPECT_EQ(read.recorded_peak_reserved_bytes, 10'000U);
  EXPECT_EQ(read.ooms, 1U);
}

TEST(snapshot, without_completed_frees_the_requested_ones_count) {
  const auto read = trace_of(snapshot(
      {}, {list({entry("alloc", 1, 5), entry("free_requested", 1, 5), entry("alloc", 2, 4)})}));
  EXPECT_EQ(read.frees, 1U);
  EXPECT_EQ(read.peak_live_bytes, 5U);
}

TEST(snapshot, a_file_cut_anywhere_is_refused) {
  const std::string whole = two_streams();
  for (std::size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("cut short"));
  }
}

TEST(snapshot, random_damage_is_refused_or_read_and_never_crashes) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = two_streams();
    damaged[1 + random() % (damaged.size() - 1)] = static_cast<char>(random());
    if (refusal_of(damaged) != "accepted") ++refused;
  }
  EXPECT_GT(refused, 1000);
}

TEST(snapshot, a_refusal_names_the_cause) {
  for (const auto& [bytes, reason] : std::vector<std::pair<std::string, std::string>>{
           {"\x80\x02"
            "ccollections\nOrderedDict\n)R.",
            "byte 2: the pickle refers to Python code"},
           {"\x80\x04" + text("a") + text("b") + "\x93.", "nothing was run"},
           {"\x80\x04\x8f.", "opcode 0x8f"},
           {"\x80\x06N.", "protocol 6"},
           {"\x80\x04h\x05.", "is corrupt"},
           {"\x80\x04Nr\xff\xff\xff\xff.", "is corrupt"},
           {"\x80\x04\x8d" + std::string(8, '\xff'), "cut short"},
           {"\x80\x04]\x94h\0a."s, "not a memory snapshot"},  // a list that holds itself
           {"\x80\x04" + std::string(100, ']') + std::string(99, 'a') + ".", "limit of 64"},
           {"\x80\x04" + std::string(100, '('), "limit of 64"},
           {"\x80\x04" + std::string(2'000'000, ']'), "more containers"},
           {snapshot({}, {list({})}), "_record_memory_history"},
           {snapshot({}, {list({"}" + text("action") + text("alloc") + "s"})}), "is missing"},
           {snapshot({}, {list({entry("alloc", 1, UINT64_MAX)})}),
            R"("size" is missing or not a size)"}}) {
    EXPECT_THAT(refusal_of(bytes), HasSubstr(reason));
  }
}

}  // namespace
}  // namespace weir::test
