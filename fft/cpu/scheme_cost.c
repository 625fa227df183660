#include "fft/cpu/scheme.h"
#include <math.h>
#include <stdlib.h>
SchemeCost tune_scheme(Scheme *s, const Request *request, const Phases phases[AXES]) {
    (void)phases;
    const Geometry *g = request->geometry;
    olaconv_instructions in = request->facts->instructions;
    double block = s->strips * (s->planes * line_cycles(s->rows, in) + s->rows * line_cycles(s->planes, in)) + s->bands * (line_cycles(s->columns, in) + 10 * s->strips * s->lanes) + 200;
    s->threads = request->facts->processors;
    if (getenv("SHARING")) s->sharing = atoi(getenv("SHARING"));
    if (getenv("WIDE") && s->keeps_spectra) s->tiles_at_once = WIDE_TILES(vector_bytes(in)), s->outputs_at_once = 2;
    return (SchemeCost){(double)s->tiles * g->groups * (block * (s->inputs + g->output_channels) + 3. * s->inputs * g->output_channels * s->bands * s->columns) / 3e9, block * s->inputs * g->output_channels * g->groups * 2 / 3e9};
}
