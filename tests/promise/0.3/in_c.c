// What release 0.3 added to the C interface. The offsets hold its binary form.
#include <stddef.h>
#include <weir/weir.h>

#include "../0.1/check.h"

#define DO(call) CHECK((call) == WEIR_OK)

static void layout(void) {
  CHECK(offsetof(weir_sleep_options, only_label_count) == 40);
  CHECK(sizeof(weir_planned_buffer) == 16 && offsetof(weir_planned_buffer, device_only) == 12);
  CHECK(WEIR_PLACE_DEVICE == 0 && WEIR_PLACE_HOST == 1 && WEIR_PLACE_NOWHERE == 2);
}

static void a_list(weir_pool* pool, weir_stream* on) {
  const weir_planned_buffer plans[] = {{6 << 20, 0, 0}, {6 << 20, 1, 0}};
  weir_buffer* buffers[2] = {NULL, NULL};
  int places[2] = {0, 0};
  DO(weir_pool_predict(pool, plans, 2, places));
  CHECK(places[0] == WEIR_PLACE_HOST && places[1] == WEIR_PLACE_DEVICE);
  DO(weir_pool_allocate_all(pool, plans, 2, on, buffers));
  DO(weir_buffer_set_priority(buffers[0], 2));
  DO(weir_pool_bring_back(pool, on));
  DO(weir_buffer_place(buffers[0], &places[0]));
  CHECK(places[0] == WEIR_PLACE_DEVICE);
  weir_buffer_destroy(buffers[0]);
  weir_buffer_destroy(buffers[1]);
}

int main(void) {
  const weir_pool_options small = {.struct_size = sizeof small, .budget_bytes = 8 << 20};
  weir_device* cpu = NULL;
  weir_stream* on = NULL;
  weir_pool* pool = NULL;
  DO(weir_device_open("cpu", &cpu));
  DO(weir_stream_create(cpu, NULL, &on));
  DO(weir_pool_create(cpu, &small, &pool));
  layout();
  a_list(pool, on);
  weir_pool_destroy(pool);
  weir_stream_destroy(on);
  weir_device_destroy(cpu);
  return 0;
}
