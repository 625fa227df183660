/* What the planner may know of this machine's processor. */
#ifndef OLACONV_RUNTIME_CPU_H
#define OLACONV_RUNTIME_CPU_H

#include "internal/solver.h"

/* Gives OLACONV_ERROR_UNAVAILABLE if the options name instructions that the processor lacks. */
olaconv_status cpu_facts(const olaconv_options *options, DeviceFacts *facts);

/* The maker's name for the processor, where it tells one. */
enum { CPU_MODEL_BYTES = 49 };
void cpu_model(char model[CPU_MODEL_BYTES]);

#endif
