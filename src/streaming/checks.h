/* Validates a live stream's arguments. */
#ifndef OLACONV_SRC_STREAMING_CHECKS_H
#define OLACONV_SRC_STREAMING_CHECKS_H

#include "olaconv/streaming.h"
#include "src/problem/operands.h"

/* Copies and checks a problem, and writes out its defaults. */
olaconv_status read_streaming_problem(olaconv_streaming_problem *pinned,
                                      const olaconv_streaming_problem *caller);

/* As read_options, and refuses those that no stream can meet. */
olaconv_status read_streaming_options(olaconv_options *pinned, const olaconv_options *caller);

/* Copies the weights, and refuses a bias or scales. */
olaconv_status read_streaming_weights(olaconv_weights *pinned, const olaconv_weights *caller);

/* The arguments of one call, for a problem that has been read. */
olaconv_status check_streaming_output(const olaconv_streaming_problem *problem,
                                      const Location *location, const olaconv_tensor *output_tensor,
                                      const void *output);

/* Takes a checked output. */
olaconv_status check_streaming_input(const olaconv_streaming_problem *problem,
                                     const Location *location, const olaconv_tensor *input_tensor,
                                     const void *input, const olaconv_tensor *output_tensor,
                                     const void *output);

#endif
