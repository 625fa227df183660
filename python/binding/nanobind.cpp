/* nanobind ships its run-time support as source. */
#include <nb_combined.cpp>
