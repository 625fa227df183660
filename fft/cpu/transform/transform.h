/* The CPU's FFT: complex, in place, unnormalised, over up to three axes.
 *
 * A transform's data is *planar*: all its real parts, then all its imaginary parts, each packed as
 * [Z][Y][X]. Vectors then never mix parts, and two real arrays are already a complex one. */
#ifndef OLACONV_FFT_CPU_TRANSFORM_TRANSFORM_H
#define OLACONV_FFT_CPU_TRANSFORM_TRANSFORM_H

#include "internal/geometry.h"

BEGIN_C_LINKAGE

typedef struct TransformShape {
    olaconv_dtype dtype; /* only its precision matters */
    int64_t size[AXES];  /* each a product of 2, 3 and 5, or 1; fewer than 2^31 points in all */
    olaconv_instructions instructions; /* zero means portable code */
} TransformShape;

/* Forward has the factors exp(-2 pi i j k / n). */
typedef enum TransformDirection { TRANSFORM_FORWARD, TRANSFORM_INVERSE } TransformDirection;

/* Constant once created, so threads may share one. */
typedef struct Transform Transform;

/* NULL if memory runs out. */
Transform *transform_create(const TransformShape *shape);

/* Accepts NULL. */
void transform_destroy(Transform *transform);

/* Transforms `count` consecutive arrays. `scratch` is aligned as malloc aligns. */
void transform_run(const Transform *transform, TransformDirection direction, void *data,
                   int64_t count, void *scratch);

/* For any count. */
int64_t transform_scratch_bytes(const TransformShape *shape);

END_C_LINKAGE

#endif
