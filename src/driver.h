/* Catches a device pointer on its way to the CPU backend, without starting CUDA. A program that has
 * such a pointer has started the driver already, so the driver can be asked. */
#ifndef OLACONV_SRC_DRIVER_H
#define OLACONV_SRC_DRIVER_H

#include "internal/error.h"

/* The driver's cuPointerGetAttributes. */
typedef int (*PointerLookup)(unsigned count, const int *attributes, void **values,
                             unsigned long long pointer);

/* NULL unless the program has loaded the driver. */
PointerLookup driver_lookup(void);

/* False if `lookup` is NULL. */
bool driver_owns(PointerLookup lookup, const void *pointer);

#endif
