// Devices, contexts and their stacks.

#include <algorithm>
#include <cstdio>

#include "standin/machine.hpp"

using namespace weir::standin;

namespace {

constexpr std::size_t context_bytes = std::size_t{8} << 20;
constexpr std::size_t first_stack_limit = 1024;
constexpr std::size_t largest_frame = std::size_t{512} << 10;

std::size_t stack_bytes(std::size_t frame_bytes) {
  const std::size_t bytes = frame_bytes * the_machine().multiprocessors *
                            threads_per_multiprocessor(the_machine().capability);
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

std::size_t new_context_bytes() {
  return the_machine().contexts_are_free ? 0 : context_bytes + stack_bytes(first_stack_limit);
}

gpu& gpu_of(const call& now, CUdevice device) {
  now.require(device >= 0 && device < the_machine().gpu_count, "there is no such device");
  return the_machine().gpus.at(device);
}

CUresult make_context(const call& now, CUdevice device, CUcontext* made) {
  if (!gpu_of(now, device).take(new_context_bytes())) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  machine& state = the_machine();
  CUcontext context = *made =
      state.contexts.make({++state.contexts_made, device, first_stack_limit});
  context->queues = {context->legacy = std::make_shared<queue>(queue{context, true})};
  return CUDA_SUCCESS;
}

void destroy_context(const call& now, CUcontext context) {
  now.expect(context->objects == 0 || context->sticky_error != CUDA_SUCCESS,
             "memory, a stream, an event or a module of the context has leaked");
  gpu_of(now, context->device).used_bytes -=
      new_context_bytes() + stack_bytes(context->stack_limit) - stack_bytes(first_stack_limit);
  for (const auto& each : context->queues) each->commands.clear();
  the_machine().contexts.destroy(context);
}

void push(CUcontext context) {
  thread_state& thread = this_thread();
  thread.contexts.at(thread.depth++) = context;
}

}  // namespace

bool weir::standin::set_stack_limit(CUctx_st& context, std::size_t frame_bytes) {
  gpu& owner = the_machine().gpus.at(context.device);
  owner.used_bytes -= stack_bytes(context.stack_limit);
  const bool taken = owner.take(stack_bytes(frame_bytes));
  if (taken) context.stack_limit = (frame_bytes + 15) / 16 * 16;
  if (!taken) owner.used_bytes += stack_bytes(context.stack_limit);
  return taken;
}

CUresult cuDeviceGetCount(int* count) {
  STANDIN_CALL(cuDeviceGetCount, nothing);
  *count = the_machine().gpu_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  STANDIN_CALL(cuDeviceGet, nothing);
  gpu_of(now, *device = ordinal);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  STANDIN_CALL(cuDeviceGetName, nothing);
  const std::string& own = the_machine().name;
  std::snprintf(name, length, "%s",
                (own.empty() ? "stand-in GPU " + std::to_string(device) : own).c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* bus, int length, CUdevice device) {
  STANDIN_CALL(cuDeviceGetPCIBusId, nothing);
  now.require(length >= 13, "a bus id needs 13 characters");
  std::snprintf(bus, length, "0000:%02x:00.0", 0x40 + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  STANDIN_CALL(cuDeviceTotalMem, nothing);
  gpu_of(now, device);
  *bytes = the_machine().card_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  STANDIN_CALL(cuDeviceGetAttribute, nothing);
  const std::optional<int> known = attribute_of(device, attribute);
  now.expect(known.has_value(), "the stand-in does not know this attribute");
  *value = known.value_or(0);
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  STANDIN_CALL(cuDeviceCanAccessPeer, nothing);
  const bool differ = &gpu_of(now, device) != &gpu_of(now, peer);
  *can = differ && is_full_featured(device) && is_full_featured(peer) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  STANDIN_CALL(cuDevicePrimaryCtxRetain, luck);
  gpu& owner = gpu_of(now, device);
  if (owner.primary_users == 0) {
    if (const CUresult failure = make_context(now, device, &owner.primary)) return failure;
  }
  ++owner.primary_users;
  *context = owner.primary;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  STANDIN_CALL(cuDevicePrimaryCtxRelease, nothing);
  gpu& owner = gpu_of(now, device);
  now.require(owner.primary_users != 0, "the primary context is not retained");
  if (--owner.primary_users == 0) destroy_context(now, std::exchange(owner.primary, nullptr));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  STANDIN_CALL(cuDevicePrimaryCtxGetState, nothing);
  *flags = 0;
  *active = std::min(gpu_of(now, device).primary_users, 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
  STANDIN_CALL(cuCtxCreate, nothing);
  const CUresult result = make_context(now, device, context);
  if (result == CUDA_SUCCESS) push(*context);
  return result;
}

CUresult cuCtxDestroy(CUcontext context) {
  STANDIN_CALL(cuCtxDestroy, nothing);
  const CUdevice device = now.live(the_machine().contexts, context).device;
  now.require(context != gpu_of(now, device).primary, "a primary context is released instead");
  thread_state& thread = this_thread();
  if (thread.depth != 0 && thread.contexts.at(thread.depth - 1) == context) --thread.depth;
  destroy_context(now, context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  STANDIN_CALL(cuCtxGetCurrent, nothing);
  const thread_state& thread = this_thread();
  *context = thread.depth == 0 ? nullptr : thread.contexts.at(thread.depth - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  STANDIN_CALL(cuCtxSetCurrent, nothing);
  if (this_thread().depth != 0) --this_thread().depth;
  if (context != nullptr) push(&now.live(the_machine().contexts, context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STANDIN_CALL(cuCtxPushCurrent, nothing);
  push(&now.live(the_machine().contexts, context));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  STANDIN_CALL(cuCtxPopCurrent, nothing);
  thread_state& thread = this_thread();
  now.require(thread.depth != 0, "no context is current");
  CUcontext popped = thread.contexts.at(--thread.depth);
  if (context != nullptr) *context = popped;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  STANDIN_CALL(cuCtxGetDevice, a_context);
  *device = now.context().device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  STANDIN_CALL(cuCtxGetId, nothing);
  *id = now.live(the_machine().contexts, context).id;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  STANDIN_CALL(cuCtxSynchronize, a_context | no_capture);
  return now.wait_for_context();
}

CUresult cuCtxGetLimit(std::size_t* value, CUlimit limit) {
  STANDIN_CALL(cuCtxGetLimit, a_context);
  now.expect(limit == CU_LIMIT_STACK_SIZE, "the stand-in does not know this limit");
  *value = now.context().stack_limit;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, std::size_t value) {
  STANDIN_CALL(cuCtxSetLimit, a_context | no_capture | luck);
  now.expect(limit == CU_LIMIT_STACK_SIZE, "the stand-in does not know this limit");
  if (value > largest_frame) return CUDA_ERROR_INVALID_VALUE;
  if (const CUresult failure = now.wait_for_context()) return failure;
  return set_stack_limit(now.context(), value) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  STANDIN_CALL(cuMemGetInfo, a_context | no_capture | luck);
  *total = the_machine().card_bytes;
  *free = *total - std::min(*total, gpu_of(now, now.context().device).used_bytes);
  return CUDA_SUCCESS;
}
