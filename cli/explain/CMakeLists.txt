target_sources(weir_reports PRIVATE comparison.cpp json.cpp page.cpp text.cpp)
target_sources(weir_cli PRIVATE command.cpp)
