# A library, because weir's benchmark runs it too.
add_library(image_filters STATIC batch.cpp passes.cpp pipeline.cpp tables.cpp)
add_back_ends(image_filters filters)

add_executable(image_pipeline main.cpp)
target_link_libraries(image_pipeline PRIVATE image_filters)
