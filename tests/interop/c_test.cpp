#include <weir/weir.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <thread>

#include <weir/cuda.hpp>
#include <weir/metal.hpp>
#include <weir/opencl.hpp>

#include "conformance/suite.hpp"
#include "os/compiler.hpp"
#include "os/descriptor.hpp"
#include "support/sycl.hpp"

#define OK(call) ASSERT_EQ(call, WEIR_OK) << weir_last_error()
#define REFUSED(call, text)               \
  EXPECT_EQ(call, WEIR_INVALID_ARGUMENT); \
  EXPECT_THAT(weir_last_error(), HasSubstr(text))

namespace weir::test {
namespace {

/// Destroys a handle, which is made through `out()`.
template <class Handle, void (*Destroy)(Handle*)>
class owned {
 public:
  owned() = default;
  owned(const owned&) = delete;
  ~owned() { Destroy(handle_); }
  Handle** out() { return &handle_; }
  operator Handle*() const { return handle_; }

 private:
  Handle* handle_ = nullptr;
};

using c_buffer = owned<weir_buffer, weir_buffer_destroy>;
using c_device = owned<weir_device, weir_device_destroy>;
using c_pool = owned<weir_pool, weir_pool_destroy>;
using c_stream = owned<weir_stream, weir_stream_destroy>;
using c_scan = owned<weir_scan, weir_scan_destroy>;

struct c_objects {
  c_objects() = default;
  explicit c_objects(const std::string& name, std::size_t budget = 0) { start(name, budget); }

  /// It opens the device, unless it has one.
  void start(const std::string& name, std::size_t budget) {
    const weir_pool_options options{
        sizeof(options), budget, WEIR_MEMORY_DEVICE, 0, 0, 0, 0, 0, 0, 0};
    if (gpu == nullptr) {
      EXPECT_EQ(weir_device_open(name.c_str(), gpu.out()), WEIR_OK);
    }
    EXPECT_EQ(weir_stream_create(gpu, nullptr, work.out()), WEIR_OK);
    EXPECT_EQ(weir_pool_create(gpu, &options, memory.out()), WEIR_OK);
  }

  [[nodiscard]] weir_pool_stats stats() const {
    weir_pool_stats now{};
    now.struct_size = sizeof(now);
    EXPECT_EQ(weir_pool_get_stats(memory, &now), WEIR_OK);
    return now;
  }

  c_device gpu;
  c_stream work;
  c_pool memory;
};

TEST_P(conformance, c_scans_with_a_scratchpads_workspace) {
  const c_objects c(gpu().info().name);
  std::vector<std::int32_t> items(20'000, 2);
  const std::size_t bytes = items.size() * sizeof(items[0]);
  owned<weir_scratchpad, weir_scratchpad_destroy> scratch;
  c_scan scan;
  c_buffer data;
  weir_span workspace{};
  const std::int32_t initial = 5;
  std::int32_t total = 0;
  weir_scan_options options{sizeof(options), &initial, {}, {}, 1};
  OK(weir_scan_create(c.gpu, WEIR_INT32, WEIR_SUM, scan.out()));
  OK(weir_pool_allocate(c.memory, bytes, c.work, 0, data.out()));
  OK(weir_scratchpad_create(c.work, c.memory, scratch.out()));
  OK(weir_scratchpad_allocate(scratch, WEIR_MEMORY_DEVICE, sizeof(total), 0, &options.total));
  OK(weir_scratchpad_allocate(scratch, WEIR_MEMORY_DEVICE,
                              weir_scan_workspace_bytes(scan, items.size()), 0, &workspace));

  const weir_span all = weir_buffer_span(data);
  OK(weir_stream_upload(c.work, all, items.data(), bytes));
  OK(weir_scan_exclusive(scan, all, all, items.size(), workspace, c.work, &options));
  OK(weir_stream_download(c.work, items.data(), all, bytes));
  OK(weir_stream_download(c.work, &total, options.total, sizeof(total)));
  OK(weir_stream_synchronize(c.work));
  EXPECT_EQ(items.front(), 5);
  EXPECT_EQ(items.back(), 40'003);
  EXPECT_EQ(total, 40'005);
  OK(weir_scratchpad_reset(scratch));
  EXPECT_EQ(c.stats().live_bytes, bytes);
}

TEST_P(conformance, c_selects_and_sums_flags_in_a_lent_workspace_of_a_checked_pool) {
  const c_objects c(gpu().info().name);
  weir_pool_options options{};
  options.struct_size = sizeof(options);
  options.checked = 1;
  c_pool checked;
  owned<weir_workspace, weir_workspace_destroy> kept;
  owned<weir_selector, weir_selector_destroy> selector;
  c_scan scan;
  c_buffer flags;
  c_buffer sums;
  c_buffer out;
  weir_span number{};
  OK(weir_pool_create(c.gpu, &options, checked.out()));
  OK(weir_workspace_create(c.work, checked, kept.out()));
  OK(weir_workspace_lend(kept, 4, &number));
  OK(weir_selector_create(c.gpu, selector.out()));
  REFUSED(weir_scan_create_wider_sum(c.gpu, WEIR_FLOAT, WEIR_UINT8, scan.out()), "narrower");
  OK(weir_scan_create_wider_sum(c.gpu, WEIR_UINT32, WEIR_UINT8, scan.out()));
  for (c_buffer* each : {&flags, &sums, &out})
    OK(weir_pool_allocate(checked, 16, c.work, 0, each->out()));

  const std::array<std::uint8_t, 4> marks{0, 200, 0, 100};
  std::array<std::uint32_t, 2> selected{};
  std::array<std::uint32_t, 2> indices{};
  const weir_span marked = weir_buffer_span(flags);
  const weir_span result = weir_buffer_span(out);
  EXPECT_EQ(weir_selector_workspace_bytes(selector, 4), 0U);
  OK(weir_stream_upload(c.work, marked, marks.data(), 4));
  OK(weir_scan_inclusive(scan, marked, weir_buffer_span(sums), 4, {}, c.work, nullptr));
  OK(weir_select(selector, 4, weir_buffer_span(sums), marked, result, number, 4, {}, c.work,
                 nullptr));
  OK(weir_stream_download(c.work, selected.data(), result, 8));
  OK(weir_select_indices(selector, 4, marked, result, number, 4, {}, c.work, nullptr));
  OK(weir_stream_download(c.work, indices.data(), result, 8));
  OK(weir_stream_synchronize(c.work));
  EXPECT_THAT(selected, testing::ElementsAre(200, 300));
  EXPECT_THAT(indices, testing::ElementsAre(1, 3));
  OK(weir_pool_check(checked));
  REFUSED(weir_pool_check(c.memory), "not checked");
}

/// On OpenCL and SYCL it is a new context, whose device has a name of its own.
void adopt_through_c(const device& like, c_device& adopted) {
  const std::string& name = like.info().name;
  if (name.starts_with("cuda")) {
    OK(weir_device_adopt("cuda", cuda::context(like), nullptr, adopted.out()));
  } else if (name.starts_with("hip")) {
    OK(weir_device_open(name.c_str(), adopted.out()));
  } else if (name.starts_with("metal")) {
    OK(weir_device_adopt("metal", nullptr, metal::native(like), adopted.out()));
  } else if (name.starts_with("opencl")) {
    OK(weir_device_adopt("opencl", new_opencl_context(like).get(), opencl::native(like),
                         adopted.out()));
  }
#ifdef WEIR_TESTS_SYCL
  if (name.starts_with("sycl")) {
    const auto [context, id] = new_sycl_context(like);
    OK(weir_device_adopt("sycl", context.get(), id.get(), adopted.out()));
  }
#endif
}

TEST_P(conformance, c_adopts_the_native_handles_that_it_gives_out) {
  c_objects c;
  adopt_through_c(gpu(), c.gpu);
  c.start(gpu().info().name, 0);
  c_buffer data;
  OK(weir_pool_allocate(c.memory, 1024, c.work, 0, data.out()));
  OK(weir_stream_fill(c.work, weir_buffer_span(data), 1));
  void* memory = nullptr;
  void* queue = nullptr;
  std::size_t offset = 0;
  if (gpu().info().name == "sim" || GetParam() == "cpu") {
    REFUSED(weir_stream_native(c.work, &queue), "cannot give a stream's handle");
    return;
  }
  OK(weir_span_native(weir_buffer_span(data), &memory, &offset));
  OK(weir_stream_native(c.work, &queue));

  c_stream same_queue;
  c_buffer same_memory;
  weir_span part{};
  std::array<std::uint8_t, 4> seen{};
  OK(weir_stream_adopt(c.gpu, queue, nullptr, same_queue.out()));
  OK(weir_buffer_adopt(c.gpu, memory, offset + 1024, same_memory.out()));
  OK(weir_span_part(weir_buffer_span(same_memory), offset + 2, 2, &part));
  OK(weir_buffer_used_on(data, same_queue));
  OK(weir_stream_wait(same_queue, c.work));
  OK(weir_stream_fill(same_queue, part, 7));
  OK(weir_stream_wait(c.work, same_queue));
  OK(weir_stream_download(c.work, seen.data(), weir_buffer_span(data), seen.size()));
  OK(weir_stream_synchronize(c.work));
  EXPECT_THAT(seen, testing::ElementsAre(1, 1, 7, 7));
}

template <class T>
void expect_running_minimum(const c_objects& c, int type, T least) {
  std::array<T, 3> items{7, least, 9};
  c_scan scan;
  c_buffer data;
  OK(weir_scan_create(c.gpu, type, WEIR_MINIMUM, scan.out()));
  OK(weir_buffer_adopt(c.gpu, items.data(), sizeof(items), data.out()));
  const weir_span all = weir_buffer_span(data);
  OK(weir_scan_inclusive(scan, all, all, items.size(), {}, c.work, nullptr));
  OK(weir_stream_synchronize(c.work));
  const T expected = std::min<T>(7, least);
  EXPECT_THAT(items, testing::ElementsAre(7, expected, expected)) << type;
}

TEST(c_api, each_type_of_item_is_the_one_it_names) {
  const c_objects c("cpu");
  expect_running_minimum<std::int32_t>(c, WEIR_INT32, -1);
  expect_running_minimum<std::uint32_t>(c, WEIR_UINT32, UINT32_MAX);
  expect_running_minimum<std::int64_t>(c, WEIR_INT64, -1);
  expect_running_minimum<std::uint64_t>(c, WEIR_UINT64, UINT64_MAX);
  expect_running_minimum<float>(c, WEIR_FLOAT, -0.5F);
  expect_running_minimum<double>(c, WEIR_DOUBLE, -0.5);
}

TEST(c_api, a_budget_refuses_or_spills_and_the_ledger_shows_it) {
  const c_objects c("sim", 2 * mib);
  c_buffer refused;
  c_buffer small;
  c_buffer spilled;
  EXPECT_EQ(weir_pool_allocate(c.memory, 4 * mib, c.work, 0, refused.out()), WEIR_OUT_OF_MEMORY);
  EXPECT_THAT(weir_last_error(), HasSubstr("budget 2"));
  EXPECT_EQ(*refused.out(), nullptr);
  OK(weir_pool_allocate(c.memory, mib, c.work, 0, small.out()));
  OK(weir_pool_allocate_spillable(c.memory, 4 * mib, c.work, spilled.out()));
  EXPECT_EQ(c.stats().spilled_bytes, 4 * mib);

  weir_memory_usage usage{};
  usage.struct_size = sizeof(usage);
  OK(weir_device_set_headroom(c.gpu, 3 * mib));
  OK(weir_device_usage(c.gpu, &usage));
  EXPECT_EQ(usage.headroom_bytes, 3 * mib);
  EXPECT_EQ(usage.pool_bytes, c.stats().held_bytes);
  EXPECT_EQ(usage.available_bytes, usage.capacity_bytes - usage.pool_bytes - 3 * mib);
}

TEST(c_api, a_list_is_predicted_and_placed_and_a_new_priority_brings_a_buffer_back) {
  const c_objects c("sim", 8 * mib);
  const std::array<weir_planned_buffer, 3> plans{
      {{6 * mib, 0, 0}, {6 * mib, 1, 0}, {9 * mib, 0, 1}}};
  std::array<int, 3> places{};
  OK(weir_pool_predict(c.memory, plans.data(), 3, places.data()));
  EXPECT_EQ(places, (std::array<int, 3>{WEIR_PLACE_HOST, WEIR_PLACE_DEVICE, WEIR_PLACE_NOWHERE}));
  std::array<weir_buffer*, 3> all{};
  EXPECT_EQ(weir_pool_allocate_all(c.memory, plans.data(), 3, c.work, all.data()),
            WEIR_OUT_OF_MEMORY);
  EXPECT_EQ(weir_pool_predict(c.memory, nullptr, 3, places.data()), WEIR_INVALID_ARGUMENT);
  OK(weir_pool_allocate_all(c.memory, plans.data(), 2, c.work, all.data()));
  OK(weir_stream_fill(c.work, weir_buffer_span(all[0]), 7));
  OK(weir_buffer_set_priority(all[0], 2));
  OK(weir_pool_bring_back(c.memory, c.work));
  OK(weir_buffer_place(all[0], places.data()));
  EXPECT_EQ(places[0], WEIR_PLACE_DEVICE);
  std::uint8_t first = 0;
  OK(weir_stream_download(c.work, &first, weir_buffer_span(all[0]), 1));
  OK(weir_stream_synchronize(c.work));
  EXPECT_EQ(first, 7);
  for (weir_buffer* each : all) weir_buffer_destroy(each);
}

TEST(c_api, labels_reach_sleep_and_a_recording_and_residency_is_reported) {
  const c_objects c("cpu");
  const std::string file = testing::TempDir() + "weir_c_recording.csv";
  const char* const label = "weights";
  c_buffer kept;
  c_buffer dropped;
  owned<weir_event, weir_event_destroy> prepared;
  OK(weir_pool_start_recording(c.memory, file.c_str(), 0));
  OK(weir_label_push(label));
  OK(weir_pool_allocate(c.memory, mib, c.work, 0, kept.out()));
  OK(weir_label_pop());
  REFUSED(weir_label_pop(), "no label");
  OK(weir_pool_allocate(c.memory, 8 * mib, c.work, 0, dropped.out()));
  OK(weir_pool_stop_recording(c.memory));
  EXPECT_THAT((std::stringstream() << std::ifstream(file).rdbuf()).str(), HasSubstr(",weights\n"));
  std::filesystem::remove(file);

  const char* const mistyped = "weight";
  const weir_sleep_options wrong{sizeof(wrong), 1, &mistyped, 1, nullptr, 0};
  REFUSED(weir_pool_sleep(c.memory, &wrong), "no live block has the label");
  const weir_sleep_options alone{sizeof(alone), 1, nullptr, 0, &label, 1};
  OK(weir_pool_sleep(c.memory, &alone));
  EXPECT_EQ(c.stats().held_bytes, 8 * mib);
  OK(weir_pool_wake(c.memory, nullptr, 0));
  const weir_sleep_options options{sizeof(options), 1, &label, 1, nullptr, 0};
  OK(weir_pool_sleep(c.memory, &options));
  REFUSED(weir_pool_wake(c.memory, &mistyped, 1), "no live block has the label");
  EXPECT_EQ(c.stats().held_bytes, mib);
  EXPECT_EQ(c.stats().sleeping_bytes, 8 * mib);
  OK(weir_pool_wake(c.memory, nullptr, 0));

  const weir_pool_options by_driver{sizeof(by_driver), 0, WEIR_MEMORY_DEVICE, 0, 0, 1, 0, 0, 0, 0};
  c_pool segments;
  OK(weir_pool_create(c.gpu, &by_driver, segments.out()));
  REFUSED(weir_pool_sleep(segments, nullptr), "segments");

  if (emulated) GTEST_SKIP() << "QEMU drops the advice that brings pages back";
  OK(weir_pool_prepare(c.memory, prepared.out()));
  OK(weir_event_synchronize(prepared));
  weir_residency_stats residency{sizeof(residency), 0, 0, {}};
  OK(weir_pool_get_residency(c.memory, &residency));
  EXPECT_EQ(residency.resident_bytes, 9 * mib);
}

TEST(c_api, a_buffer_and_an_event_go_over_a_socket) {
  if (detail::on_windows) GTEST_SKIP() << "there is no sharing on Windows";
  const c_objects c("cpu");
  const auto ends = detail::make_flag();
  std::array<c_buffer, 3> blocks;
  std::array<owned<weir_event, weir_event_destroy>, 2> points;
  OK(weir_pool_allocate_shared(c.memory, 10, c.work, blocks[0].out()));
  OK(weir_pool_allocate(c.memory, 10, c.work, 0, blocks[2].out()));
  REFUSED(weir_buffer_send(ends.first.get(), blocks[2]), "only a buffer from");
  OK(weir_stream_fill(c.work, weir_buffer_span(blocks[2]), 7));
  OK(weir_stream_copy(c.work, weir_buffer_span(blocks[0]), weir_buffer_span(blocks[2])));
  OK(weir_stream_record(c.work, points[0].out()));
  OK(weir_buffer_send(ends.first.get(), blocks[0]));
  OK(weir_event_send(ends.first.get(), points[0]));
  OK(weir_buffer_receive(ends.second.get(), c.work, blocks[1].out()));
  OK(weir_event_receive(ends.second.get(), points[1].out()));
  OK(weir_stream_wait_event(c.work, points[1]));
  OK(weir_stream_synchronize(c.work));
  int done = 0;
  OK(weir_event_done(points[1], &done));
  EXPECT_EQ(done, 1);
  EXPECT_EQ(static_cast<char*>(weir_span_host_pointer(weir_buffer_span(blocks[1])))[9], 7);
}

TEST(c_api, structs_of_an_older_or_a_newer_program_work) {
  const c_objects c("cpu");
  struct {
    weir_pool_options known{2 * sizeof(std::size_t), mib, 99, SIZE_MAX, 0, 0, 0, 0, 0, 0};
    std::size_t later = 0;
  } options;
  c_pool older;
  c_pool newer;
  c_pool never;
  OK(weir_pool_create(c.gpu, &options.known, older.out()));
  options.known = {sizeof(options), mib, WEIR_MEMORY_DEVICE, 0, 0, 0, 0, 0, 0, 0};
  OK(weir_pool_create(c.gpu, &options.known, newer.out()));
  options.later = 1;
  REFUSED(weir_pool_create(c.gpu, &options.known, never.out()), "an option is set that weir");
  options.known.struct_size = 0;
  REFUSED(weir_pool_create(c.gpu, &options.known, never.out()), "struct_size is 0");

  weir_pool_stats stats{2 * sizeof(std::size_t), 8, 8, 8, 8, 8, 8, 8, 8, 8, 8};
  OK(weir_pool_get_stats(older, &stats));
  EXPECT_EQ(stats.live_bytes, 0U);
  EXPECT_EQ(stats.peak_live_bytes, 8U);
}

TEST(c_api, wrong_arguments_give_a_status_and_a_text_for_that_thread) {
  const c_objects c("cpu");
  c_device device;
  c_buffer data;
  c_scan scan;
  REFUSED(weir_device_open("abacus", device.out()), "no device called");
  REFUSED(weir_device_open("cpu", nullptr), "the place for the result is null");
  REFUSED(weir_device_adopt("abacus", nullptr, nullptr, device.out()), "cannot adopt a device");
  REFUSED(weir_device_adopt(nullptr, nullptr, nullptr, device.out()), "name is null");
  REFUSED(weir_device_reserve_stacks(c.gpu, nullptr, 0), "cannot reserve stacks");
  REFUSED(weir_pool_allocate(nullptr, 1, c.work, 0, data.out()), "the pool is null");
  REFUSED(weir_pool_allocate(c.memory, 1, nullptr, 0, data.out()), "the stream is null");
  REFUSED(weir_pool_allocate(c.memory, 1, c.work, 3, data.out()), "power of two");
  REFUSED(weir_stream_upload(c.work, {}, nullptr, 1), "the host's memory is null");
  REFUSED(weir_scan_create(c.gpu, -1, WEIR_SUM, scan.out()), "-1 is not a type");
  REFUSED(weir_scan_create(c.gpu, WEIR_FLOAT, 3, scan.out()), "3 is not a scan's operator");
  std::jthread([] { EXPECT_STREQ(weir_last_error(), ""); }).join();
  EXPECT_EQ(weir_device_open("cpu:9", device.out()), WEIR_ERROR);
}

TEST(c_api, trees_have_the_roots_that_cpp_gives_and_a_sink_can_fail) {
  constexpr std::size_t leaves = 64;
  std::vector<poseidon::node> nodes(2 * leaves);
  for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i][0] = static_cast<std::uint8_t>(i);
  const device cpu = open("cpu");
  const stream work = cpu.make_stream();
  const poseidon::hasher kernels(cpu);
  const adopted_memory input = cpu::adopt_memory(nodes.data(), nodes.size() * sizeof(nodes[0]));
  const std::size_t bytes = poseidon::tree_builder::workspace_bytes({leaves, 16});
  const buffer room = default_pool(cpu).allocate(bytes, work);
  const auto root_of = [&](auto builder) {
    builder.add(input, leaves);
    return builder.root();
  };

  const c_objects c("cpu");
  owned<weir_hasher, weir_hasher_destroy> hasher;
  c_buffer data;
  c_buffer workspace;
  OK(weir_hasher_create(c.gpu, hasher.out()));
  OK(weir_buffer_adopt(c.gpu, nodes.data(), input.size(), data.out()));
  OK(weir_pool_allocate(c.memory, bytes, c.work, 0, workspace.out()));
  const weir_span all = weir_buffer_span(data);
  for (const std::size_t layers : {0, 2, 8}) {
    std::size_t sunk = 0;
    const auto count = [](void* sum, std::size_t, std::size_t, weir_span part) {
      *static_cast<std::size_t*>(sum) += part.size / sizeof(poseidon::node);
      return 0;
    };
    weir_tree_options options{sizeof(options), leaves, 16, layers, count, &sunk};
    if (layers == 8) options.sink = [](void*, std::size_t, std::size_t, weir_span) { return 42; };
    owned<weir_tree_builder, weir_tree_builder_destroy> builder;
    std::size_t needed = 0;
    OK(weir_tree_workspace_bytes(&options, &needed));
    EXPECT_EQ(needed, bytes);
    OK(weir_tree_builder_create(hasher, &options, weir_buffer_span(workspace), c.work,
                                builder.out()));
    if (layers == 8) {
      REFUSED(weir_tree_builder_add_sums(builder, all, all, 1), "takes no sums");
      EXPECT_EQ(weir_tree_builder_add(builder, all, 16), WEIR_ERROR);
      EXPECT_THAT(weir_last_error(), HasSubstr("42"));
      OK(weir_stream_synchronize(c.work));
      continue;
    }
    poseidon::node root{};
    OK(weir_tree_builder_add(builder, all, leaves));
    OK(weir_tree_builder_root(builder, root.data()));
    EXPECT_EQ(sunk, 64U + 8 + 1);
    EXPECT_EQ(root, layers == 0 ? root_of(poseidon::tree_builder(kernels, {leaves, 16}, room, work))
                                : root_of(poseidon::column_tree_builder(kernels, 2, {leaves, 16},
                                                                        room, work)));
  }
}

}  // namespace
}  // namespace weir::test

#undef OK
#undef REFUSED
