find_package(Boost REQUIRED COMPONENTS context)

add_library(weir_simulator OBJECT actions.cpp callers.cpp main.cpp world.cpp)
target_link_libraries(weir_simulator PUBLIC weir_test_support Boost::context)
target_compile_options(weir_simulator PRIVATE -O1)
add_executable(weir_simulation)
target_link_libraries(weir_simulation PRIVATE weir_simulator)

set(steps 12000000)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize" OR CMAKE_CROSSCOMPILING)
  set(steps 200000)
endif()
add_test(NAME simulation.finds_nothing COMMAND weir_simulation ${steps})
set_tests_properties(simulation.finds_nothing PROPERTIES COST 100)
