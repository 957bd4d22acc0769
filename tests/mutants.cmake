# A mutant's file takes the place of one in the library, which must have been compiled by itself.
get_target_property(shares_units weir_pool UNITY_BUILD)
if(shares_units)
  return()
endif()

# The property test must fail against a pool with one line of its ordering taken out.
function(add_mutant name file original replacement)
  set(source ${PROJECT_SOURCE_DIR}/src/memory/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${original}" "${replacement}" mutated "${text}")
  if(mutated STREQUAL text)
    message(FATAL_ERROR "${source} no longer has: ${original}")
  endif()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${mutated}" @ONLY)
  add_executable(weir_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(weir_${name} PRIVATE weir_property)
  target_compile_options(weir_${name} PRIVATE -w)
  set_target_properties(weir_${name} PROPERTIES UNITY_BUILD OFF)
  add_test(NAME property.catches_a_pool_${name} COMMAND weir_${name} --gtest_filter=*.no_program*)
  set_tests_properties(property.catches_a_pool_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "Falsifiable|which have no memory"
    ENVIRONMENT "RC_PARAMS=seed=1 max_success=1500 noshrink=1")
endfunction()

add_mutant(without_the_fence pool/stream_order.cpp "completed >= other.last_free" "true")
add_mutant(without_the_wait pool/wait_list.cpp
  "waiter.wait_for(*each.stream, each.until)" "false")
add_mutant(that_waits_below_the_limit pool/search.cpp
  "done = wait_for_backlog()" "done = take_behind_waits()")
add_mutant(whose_arena_does_not_wait scratch/arena_order.cpp "pending_ = true" "pending_ = false")
add_mutant(whose_scratch_is_freed_early scratch/scratchpad.cpp
  "free(held, nullptr, covering)" "free(held, nullptr, 1)")
add_mutant(that_stitches_without_the_wait pool/stitcher.cpp "id != no_view && !is_ready" "false")
add_mutant(that_unmaps_a_view_in_use pool/view_cache.cpp "each.last_use <= used_by" "true")
add_mutant(that_forgets_a_busy_stream pool/stream_order.cpp
  "if (each.has_unfinished_frees()) return;" "")
add_mutant(that_takes_a_graphs_view pool/view_cache.cpp "each.is_spare()" "each.pieces.empty()")
add_mutant(that_captures_like_any_stream pool/pool_state.cpp "lane ? *lane : on," "on,")
add_mutant(whose_branches_share_too_soon pool/stream_order.cpp "user == asker ||"
  "user == asker || is_graphs(id, asker) ||")
add_mutant(that_sleeps_without_the_wait sleep/sleep_state.cpp "await_work(pool, lock);" "")
add_mutant(that_wakes_without_the_contents sleep/sleep_state.cpp "saved_.restore(places, in);" "")
add_mutant(that_hands_out_what_sleeps pool/pool_state.cpp "parts_.sleeps(held)" "false")
