add_executable(renderer main.cpp)
# Not compressed, so that the stand-in driver can read the size of the stack.
add_back_ends(renderer shade -Xfatbin=-compress=false)
