/* Chooses a chunking together with the solver for its chunks. Touches no device. */
#ifndef OLACONV_SRC_HOST_CHUNK_SEARCH_H
#define OLACONV_SRC_HOST_CHUNK_SEARCH_H

#include "src/host/chunking.h"
#include "src/planner/ranking.h"

/* As rank_candidates, for one chunk of a problem in host memory. */
olaconv_status choose_chunks(Chunking *chunking, Ranking *ranking, const olaconv_problem *problem,
                             const DeviceFacts *facts, const olaconv_options *options);

/* For all the chunks, with their copies. */
double pipeline_seconds(const Chunking *chunking, const Ranking *ranking);

/* The least that the trip to a GPU and back could take, on a fast link. Needs no GPU to ask. */
double round_trip_seconds(const olaconv_problem *problem, int threads);

#endif
