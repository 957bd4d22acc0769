#include <random>

#include "backends/opencl/device.hpp"
#include "backends/opencl_fixture.hpp"

namespace weir::test {
namespace {

/// The driver gives this answer about every device, for as long as it lives.
class other_answer {
 public:
  template <class Value>
  other_answer(cl_device_info property, const Value& value) {
    changed = property;
    answer.assign(reinterpret_cast<const char*>(&value), sizeof(value));
    detail::cl().clGetDeviceInfo = query;
  }
  ~other_answer() { detail::cl().clGetDeviceInfo = clGetDeviceInfo; }

 private:
  static cl_int query(cl_device_id id, cl_device_info property, std::size_t room, void* value,
                      std::size_t* size) {
    if (property != changed) return clGetDeviceInfo(id, property, room, value, size);
    if (value != nullptr) answer.copy(static_cast<char*>(value), room);
    if (size != nullptr) *size = answer.size();
    return CL_SUCCESS;
  }

  static inline cl_device_info changed;
  static inline std::string answer;
};

TEST_F(opencl_backend, a_device_that_is_too_old_or_unavailable_is_neither_opened_nor_adopted) {
  const auto expect_refusal = [&](const other_answer& /*meanwhile*/) {
    EXPECT_THAT([] { (void)open("opencl"); }, ThrowsMessage<error>(HasSubstr("with OpenCL 1.2")));
    EXPECT_THROW((void)opencl::adopt_context(context, id), invalid_argument);
  };
  expect_refusal({CL_DEVICE_VERSION, "OpenCL 1.1 Mesa 22.3.6"});
  expect_refusal({CL_DEVICE_AVAILABLE, cl_bool{CL_FALSE}});
}

TEST_F(opencl_backend, a_cpu_that_is_also_the_default_device_is_a_cpu) {
  const other_answer both(CL_DEVICE_TYPE,
                          cl_device_type{CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_DEFAULT});
  EXPECT_TRUE(detail::opencl_device_of(*gpu).is_cpu());
}

TEST_F(opencl_backend, a_scans_work_groups_keep_to_the_limit_of_their_dimension) {
  const other_answer narrow(CL_DEVICE_MAX_WORK_ITEM_SIZES, std::array<std::size_t, 3>{16, 16, 16});
  detail::cl().clEnqueueNDRangeKernel = [](auto queue, auto kernel, auto dimensions, auto offset,
                                           auto grid, auto group, auto count, auto waits,
                                           auto done) {
    if (*group > 16) return CL_INVALID_WORK_ITEM_SIZE;
    return clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, grid, group, count, waits,
                                  done);
  };
  const stream work = gpu->make_stream();
  const buffer data = pool(*gpu).allocate<int>(100, work);
  work.fill(data, 1);
  const scan<int> sums(
      detail::load_scan(*gpu, detail::number::i32, scan_op::sum, detail::kernel_shape::for_gpus));
  EXPECT_NO_THROW(sums.inclusive(data, data, 100, {}, work));
  detail::cl().clEnqueueNDRangeKernel = clEnqueueNDRangeKernel;
  EXPECT_EQ(contents(work, data).back(), 100);
}

TEST_F(opencl_backend, a_kernels_stack_is_an_estimate_in_the_ledger_that_its_contexts_share) {
  const char* source =
      "kernel void f(global int* x) { volatile int a[999]; a[*x] = 1; *x = a[0]; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  ASSERT_EQ(clBuildProgram(program, 1, &id, "", nullptr, nullptr), CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "f", nullptr);
  cl_ulong frame = 0;
  clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_PRIVATE_MEM_SIZE, sizeof(frame), &frame, nullptr);
  const captured_log log;
  int warm_ups = 0;
  const stack_reservation made = opencl::reserve_stacks(*gpu, {kernel}, [&] { ++warm_ups; });
  EXPECT_TRUE(made.estimated);
  EXPECT_EQ(made.frame_bytes, frame);
  EXPECT_GE(made.added_bytes, 64 * frame);
  EXPECT_EQ(open("opencl").usage().kernel_stack_bytes, made.added_bytes);
  EXPECT_EQ(opencl::reserve_stacks(*gpu, {kernel}, [&] { ++warm_ups; }).added_bytes, 0U);
  EXPECT_EQ(warm_ups, 1);
  EXPECT_THAT(log.lines, testing::ElementsAre(HasSubstr("by estimate")));
  clReleaseKernel(kernel);
  clReleaseProgram(program);
}

TEST_F(opencl_backend, a_kind_of_memory_that_it_lacks_is_named) {
  EXPECT_THAT([&] { pool(*gpu, {.kind = memory::mapped}); },
              ThrowsMessage<invalid_argument>(HasSubstr("has no mapped memory")));
  EXPECT_THAT([&] { (void)scratchpad(gpu->make_stream()).allocate(memory::managed, 1); },
              ThrowsMessage<invalid_argument>(HasSubstr("has no managed memory")));
}

TEST_F(opencl_backend, each_arena_block_keeps_a_sub_buffer_of_its_own_even_in_a_reuse_group) {
  pool memory(*gpu);
  frame_arena arena(memory, mib, gpu->make_stream());
  std::array<span, 3> blocks{arena.allocate("before", 100)};
  arena.reuse_group([&] { blocks[1] = arena.allocate("one", 200); },
                    [&] { blocks[2] = arena.allocate("other", 300); });
  std::vector<opencl::native_span> natives(blocks.size());
  std::transform(blocks.begin(), blocks.end(), natives.begin(),
                 [](span each) { return opencl::native(each); });
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    std::size_t bytes = 0;
    clGetMemObjectInfo(natives[i].buffer, CL_MEM_SIZE, sizeof(bytes), &bytes, nullptr);
    EXPECT_EQ(bytes, 100 * (i + 1));
    EXPECT_EQ(natives[i].offset_bytes, 0U);
  }
}

TEST_F(opencl_backend, a_kernel_of_the_program_works_on_a_part_of_a_block) {
  const char* source =
      "kernel void count(global uchar* to, ulong offset) {"
      "  to[offset + get_global_id(0)] = get_global_id(0) + 1; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  ASSERT_EQ(clBuildProgram(program, 1, &id, "", nullptr, nullptr), CL_SUCCESS);
  cl_kernel kernel = clCreateKernel(program, "count", nullptr);

  const stream work = adopt(clCreateCommandQueue(context, id, 0, nullptr));
  pool memory(*gpu);
  const buffer neighbour = memory.allocate(1000, work);
  const buffer data = memory.allocate(6, work);
  work.fill(data, 0);
  const opencl::native_span part = opencl::native(span(data).subspan(2, 3));
  const cl_ulong offset = part.offset_bytes;
  const std::size_t count = 3;
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &part.buffer);
  clSetKernelArg(kernel, 1, sizeof(offset), &offset);
  ASSERT_EQ(clEnqueueNDRangeKernel(opencl::native(work), kernel, 1, nullptr, &count, nullptr, 0,
                                   nullptr, nullptr),
            CL_SUCCESS);
  EXPECT_THAT(contents(work, data), testing::ElementsAre(0, 0, 1, 2, 3, 0));
  clReleaseKernel(kernel);
  clReleaseProgram(program);
}

TEST_F(opencl_backend, each_block_has_a_sub_buffer_of_its_size_that_a_repeat_finds_again) {
  const stream work = gpu->make_stream();
  pool memory(*gpu);
  const auto handle_for = [&](std::size_t bytes) {
    const buffer data = memory.allocate(bytes, work);
    cl_mem handle = opencl::native(data).buffer;
    std::size_t size = 0;
    cl_mem parent = nullptr;
    clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof(size), &size, nullptr);
    clGetMemObjectInfo(handle, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &parent, nullptr);
    EXPECT_EQ(size, bytes);
    EXPECT_NE(parent, nullptr);
    return handle;
  };
  handle_for(5000);
  cl_mem first = handle_for(1000);
  clRetainMemObject(first);  // so that an equal handle cannot be a new one
  EXPECT_EQ(handle_for(1000), first);
  clReleaseMemObject(first);
}

TEST_F(opencl_backend, sub_buffers_of_freed_blocks_go_and_those_of_live_ones_stay) {
  const stream work = gpu->make_stream();
  pool memory(*gpu);
  const buffer live = memory.allocate(100, work);
  cl_mem kept = opencl::native(live).buffer;
  cl_mem freed = opencl::native(memory.allocate(1, work)).buffer;
  const auto references = [](cl_mem handle) {
    cl_uint count = 0;
    clGetMemObjectInfo(handle, CL_MEM_REFERENCE_COUNT, sizeof(count), &count, nullptr);
    return count;
  };
  for (cl_mem each : {kept, freed}) clRetainMemObject(each);
  for (std::size_t bytes = 2; bytes < 20'000; ++bytes)
    (void)opencl::native(memory.allocate(bytes, work));
  EXPECT_EQ(references(kept), 2U);
  EXPECT_EQ(references(freed), 1U);
  for (cl_mem each : {kept, freed}) clReleaseMemObject(each);
}

TEST_F(opencl_backend, a_pool_releases_nothing_unasked_while_a_user_event_may_be_unset) {
  static std::atomic<int> releases;
  const stream work = gpu->make_stream();
  std::optional<stream> stalled = adopt(clCreateCommandQueue(context, id, 0, nullptr));
  pool memory(*gpu);
  const auto churn = [&](std::size_t first) {
    for (std::size_t bytes = first; bytes < first + 2000; ++bytes)
      (void)opencl::native(memory.allocate(bytes, work));
    for (std::size_t bytes = first * mib; bytes < (first + 8) * mib; bytes += mib)
      (void)opencl::native(memory.allocate(bytes, work));
  };
  detail::cl().clReleaseMemObject = [](cl_mem gone) {
    return ++releases, clReleaseMemObject(gone);
  };
  releases = 0;
  gate held(*gpu, *stalled);
  churn(3);
  stalled.reset();
  churn(11);
  EXPECT_EQ(releases + memory.stats().driver_frees, 0U);
  held.open();
  EXPECT_TRUE(eventually([&, first = std::size_t{11}]() mutable {
    churn(first += 8);
    return releases > 1000 && memory.stats().driver_frees != 0;
  }));
  detail::cl().clReleaseMemObject = clReleaseMemObject;
}

TEST_F(opencl_backend, a_free_waits_for_the_programs_own_commands) {
  const stream a = adopt(clCreateCommandQueue(context, id, 0, nullptr));
  const stream b = gpu->make_stream();
  pool memory(*gpu, {.budget = mib});
  gate held(*gpu, a);
  native_fill(a, memory.allocate(mib, a), 0xAA);
  const buffer reused = memory.allocate(mib, b);
  b.fill(reused, 0xBB);
  let_run(b);
  held.open();
  a.synchronize();
  EXPECT_THAT(contents(b, reused), Each(0xBB));
}

TEST_F(opencl_backend, an_out_of_order_queue_does_not_run_past_a_free) {
  cl_command_queue queue =
      clCreateCommandQueue(context, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
  if (queue == nullptr) GTEST_SKIP() << "the device has no out-of-order queues";
  const stream work = adopt(queue);
  pool memory(*gpu, {.budget = mib, .initial_bytes = mib});
  cl_event opened = clCreateUserEvent(context, nullptr);
  buffer data = memory.allocate(mib, work);
  const std::uint8_t old_value = 0xAA;
  clEnqueueFillBuffer(queue, opencl::native(data).buffer, &old_value, 1, 0, mib, 1, &opened,
                      nullptr);
  data.reset();
  EXPECT_EQ(memory.stats().fences, 1U);
  data = memory.allocate(mib, work);
  native_fill(work, data, 0xBB);
  let_run(work);
  clSetUserEventStatus(opened, CL_COMPLETE);
  EXPECT_THAT(contents(work, data), Each(0xBB));
  clReleaseEvent(opened);
}

/// Counts the releases of queues, and those in which AMD's driver would wait for stalled work.
struct queue_releases {
  queue_releases() {
    all = waiting = 0;
    detail::cl().clReleaseCommandQueue = release;
  }
  ~queue_releases() { detail::cl().clReleaseCommandQueue = clReleaseCommandQueue; }

  static cl_int release(cl_command_queue queue) {
    ++all;
    if (stalled) ++waiting;
    return clReleaseCommandQueue(queue);
  }

  static inline bool stalled = false;
  static inline int all = 0;
  static inline int waiting = 0;
};

TEST_F(opencl_backend, a_queue_is_released_only_once_its_work_is_done) {
  constexpr int rounds = 10;
  const queue_releases counted;
  cl_event opened = clCreateUserEvent(context, nullptr);
  std::vector<cl_event> ends;
  queue_releases::stalled = true;
  for (int round = 0; round < rounds; ++round) {
    const stream work = gpu->make_stream();
    work.wait(opencl::adopt_event(*gpu, opened));
    ends.push_back(opencl::make_native(*gpu, work.record()));
  }
  queue_releases::stalled = false;
  EXPECT_EQ(queue_releases::waiting, 0);

  clSetUserEventStatus(opened, CL_COMPLETE);
  ASSERT_EQ(clWaitForEvents(rounds, ends.data()), CL_SUCCESS);
  int made = 3 * rounds;
  for (; made < 100'000 && made - queue_releases::all > 4; ++made) (void)gpu->make_stream();
  EXPECT_LE(made - queue_releases::all, 4);
  gpu.reset();
  EXPECT_EQ(queue_releases::all, made);
  for (cl_event each : ends) clReleaseEvent(each);
  clReleaseEvent(opened);
}

TEST_F(opencl_backend, initial_bytes_may_pass_the_largest_buffer_and_each_refusal_names_that) {
  const other_answer small(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong{8 * mib});
  const device limited = open("opencl");
  const stream work = limited.make_stream();
  pool memory(limited, {.initial_bytes = 20 * mib});
  const std::array blocks{memory.allocate(8 * mib, work), memory.allocate(8 * mib, work)};
  EXPECT_EQ(memory.stats().held_bytes, 20 * mib);

  const auto names_it = ThrowsMessage<out_of_memory>(HasSubstr("allows 8 MiB in one block"));
  std::vector<std::uint64_t> moved;
  EXPECT_THAT([&] { (void)memory.allocate(9 * mib, work); }, names_it);
  EXPECT_THAT([&] { (void)memory.allocate_spillable(9 * mib, work); }, names_it);
  EXPECT_THAT([&] { (void)memory.allocate_all(std::vector{planned_buffer{9 * mib}}, work); },
              names_it);
  EXPECT_THAT([&] { (void)memory.allocate_making_room(9 * mib, work, moved); }, names_it);
}

TEST_F(opencl_backend, a_device_builds_each_program_once) {
  const scan<int> first(*gpu);
  const auto real =
      std::exchange(detail::cl().clBuildProgram,
                    [](auto, auto, auto, auto, auto, auto) { return CL_INVALID_PROGRAM; });
  EXPECT_NO_THROW(scan<int>{*gpu});
  EXPECT_THROW(scan<float>{*gpu}, error);
  detail::cl().clBuildProgram = real;
}

TEST_F(opencl_backend, a_whole_buffer_can_be_cut_and_back_an_image) {
  for (const bool checked : {false, true}) {
    pool memory(*gpu, {.whole_buffers = true, .checked = checked});
    const stream work = gpu->make_stream();
    const buffer before = memory.allocate(100, work);
    const buffer block = memory.allocate(8 * kib, work);
    const auto [handle, offset] = opencl::native(block);
    ASSERT_EQ(offset, 0U);
    const cl_buffer_region half{4 * kib, 4 * kib};
    cl_int status = CL_SUCCESS;
    cl_mem part = clCreateSubBuffer(handle, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, &status);
    ASSERT_EQ(status, CL_SUCCESS);
    work.fill(opencl::adopt_memory(*gpu, part), 5);
    EXPECT_TRUE(holds_only(work, span(block).subspan(4 * kib, 4 * kib), 5));
    clReleaseMemObject(part);

    const cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape{};
    shape.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    shape.image_width = 2 * kib;
    shape.buffer = handle;
    cl_mem image = clCreateImage(context, 0, &format, &shape, nullptr, &status);
    ASSERT_EQ(status, CL_SUCCESS);
    clReleaseMemObject(image);
  }
  EXPECT_THROW(pool(*gpu, {.initial_bytes = mib, .whole_buffers = true}), invalid_argument);
}

TEST_F(opencl_backend, whole_buffers_are_reused_within_a_budget_and_never_shared) {
  pool memory(*gpu, {.budget = 16 * mib, .whole_buffers = true});
  const std::array streams{gpu->make_stream(), gpu->make_stream()};
  const auto frame = [&](unsigned seed, std::size_t stream_count) {
    std::minstd_rand random(seed);
    std::array<buffer, 6> blocks;
    for (int i = 0; i < 100; ++i) {
      const stream& on = streams.at(random() % stream_count);
      const std::size_t bytes = 1 + random() % ((stream_count * mib) >> random() % 8);
      buffer& block = blocks.at(random() % blocks.size());
      block.reset();
      block = memory.allocate(bytes, on, std::size_t{1} << random() % 13);
      on.fill(block, 1);
      const auto [handle, offset] = opencl::native(block);
      ASSERT_EQ(offset, 0U);
      const auto size = detail::cl_info<std::size_t>(clGetMemObjectInfo, handle, CL_MEM_SIZE);
      ASSERT_LE(size, (bytes + kib) * 4 / 3);
      ASSERT_EQ(detail::cl_info<cl_mem>(clGetMemObjectInfo, handle, CL_MEM_ASSOCIATED_MEMOBJECT),
                nullptr);
      check_invariants(memory);
    }
  };
  for (int i = 0; i < 2; ++i) frame(1, 1);
  const std::size_t warm = memory.stats().driver_allocations;
  frame(1, 1);
  EXPECT_EQ(memory.stats().driver_allocations, warm);
  for (unsigned seed = 2; seed < 12; ++seed) frame(seed, 2);

  const std::vector<planned_buffer> plans{
      {.bytes = 100}, {.bytes = 7 * mib}, {.bytes = 8 * mib}, {.bytes = 9 * mib}};
  const std::vector<place> places = memory.predict(plans);
  const std::vector<spillable_buffer> all = memory.allocate_all(plans, streams[0]);
  for (std::size_t i = 0; i < all.size(); ++i) EXPECT_EQ(all[i].where(), places[i]);
  EXPECT_EQ(places[2], place::device);
}

TEST_F(opencl_backend, pinned_memory_has_a_pointer_and_no_handle) {
  const stream work = gpu->make_stream();
  const buffer staging = pool(*gpu, {.kind = memory::pinned}).allocate(8, work);
  EXPECT_NE(span(staging).host_pointer(), nullptr);
  EXPECT_THAT([&] { work.fill(staging, 0); },
              ThrowsMessage<invalid_argument>(HasSubstr("host_pointer")));
}

TEST_F(opencl_backend, a_block_past_the_largest_buffer_is_refused_with_that_limit) {
  cl_ulong largest = 0;
  clGetDeviceInfo(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof(largest), &largest, nullptr);
  EXPECT_THAT([&] { (void)pool(*gpu).allocate(largest + 1, gpu->make_stream()); },
              ThrowsMessage<out_of_memory>(HasSubstr("in one block")));
}

}  // namespace
}  // namespace weir::test
