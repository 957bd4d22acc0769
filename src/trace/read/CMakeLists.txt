target_sources(weir_trace PRIVATE
  builder.cpp
  csv.cpp
  file.cpp
  kineto.cpp
  kineto_events.cpp
  kineto_parser.cpp
  pickle.cpp
  recording_notes.cpp
  rmm_csv.cpp
  snapshot.cpp
  stack_table.cpp
  static_csv.cpp
  torch_snapshot.cpp
  trace.cpp)
