// Contexts, queues and buffers that are the program's own.

#include "backends/opencl_fixture.hpp"
#include "device/access.hpp"

namespace weir::test {
namespace {

TEST_F(opencl_backend, adopted_memory_is_used_as_it_is) {
  const stream work = gpu->make_stream();
  cl_mem own = clCreateBuffer(context, CL_MEM_READ_WRITE, 4, nullptr, nullptr);
  const adopted_memory adopted = opencl::adopt_memory(*gpu, own);
  clReleaseMemObject(own);
  EXPECT_EQ(opencl::native(adopted).buffer, own);
  work.fill(adopted, 1);
  native_fill(work, span(adopted).subspan(1, 2), 2);
  EXPECT_THAT(contents(work, adopted), testing::ElementsAre(1, 2, 2, 1));
}

TEST_F(opencl_backend, an_adopted_sub_device_is_retained) {
  const std::array<cl_device_partition_property, 3> by_core{CL_DEVICE_PARTITION_EQUALLY, 1, 0};
  cl_uint count = 0;
  if (clCreateSubDevices(id, by_core.data(), 0, nullptr, &count) != CL_SUCCESS)
    GTEST_SKIP() << "the device cannot be split";
  std::vector<cl_device_id> parts(count);
  ASSERT_EQ(clCreateSubDevices(id, by_core.data(), count, parts.data(), nullptr), CL_SUCCESS);
  cl_context own = clCreateContext(nullptr, 1, parts.data(), nullptr, nullptr, nullptr);
  const auto references = [&] {
    cl_uint held = 0;
    clGetDeviceInfo(parts[0], CL_DEVICE_REFERENCE_COUNT, sizeof(held), &held, nullptr);
    return held;
  };
  const cl_uint before = references();
  {
    const device part = opencl::adopt_context(own, parts[0]);
    EXPECT_EQ(references(), before + 1);
  }
  EXPECT_EQ(references(), before);
  clReleaseContext(own);
  for (cl_device_id each : parts) clReleaseDevice(each);
}

TEST_F(opencl_backend, a_context_is_one_device_however_often_it_is_adopted) {
  const device opened = open("opencl");
  for (const device& first : {*gpu, opened}) {
    const device second = opencl::adopt_context(opencl::context(first), id);
    EXPECT_EQ(&default_pool(first), &default_pool(second));
    EXPECT_NO_THROW(second.make_stream().fill(pool(first).allocate(8, first.make_stream()), 0));
  }
}

TEST_F(opencl_backend, a_function_may_adopt_a_busy_queue_at_each_call_and_keep_nothing) {
  cl_context own = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(own, id, 0, nullptr);
  cl_event go = clCreateUserEvent(own, nullptr);
  ASSERT_EQ(clEnqueueBarrierWithWaitList(queue, 1, &go, nullptr), CL_SUCCESS);
  std::weak_ptr<detail::device_state> state;
  for (std::size_t call = 0; call < 20; ++call) {
    const device adopted = opencl::adopt_context(own, id);
    const stream work = opencl::adopt_stream(adopted, queue);
    EXPECT_EQ(&detail::access::state(opencl::adopt_stream(adopted, queue)),
              &detail::access::state(work));
    work.fill(default_pool(adopted).allocate(8 * mib, work), 1);
    EXPECT_EQ(default_pool(adopted).stats().driver_allocations, 1U);
    EXPECT_TRUE(call == 0 || state.lock().get() == &detail::access::state(adopted));
    state = detail::access::state(adopted).weak_from_this();
  }
  clSetUserEventStatus(go, CL_COMPLETE);
  EXPECT_TRUE(eventually([&] { return state.expired(); }));
  clReleaseEvent(go);
  clReleaseCommandQueue(queue);
  clReleaseContext(own);
}

TEST_F(opencl_backend, objects_of_another_context_are_refused) {
  const device other = open("opencl");
  const stream theirs = other.make_stream();
  const buffer data = pool(other).allocate(8, theirs);
  EXPECT_THROW((void)opencl::adopt_stream(*gpu, opencl::native(theirs)), invalid_argument);
  EXPECT_THROW((void)opencl::adopt_memory(*gpu, opencl::native(data).buffer), invalid_argument);
  EXPECT_THROW((void)opencl::adopt_stream(*gpu, nullptr), invalid_argument);
  EXPECT_THROW((void)opencl::context(open("cpu")), invalid_argument);
}

}  // namespace
}  // namespace weir::test
