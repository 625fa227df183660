#include "tests/support/pattern.h"

#include "tests/support/random.h"

#include <math.h>

const char *pattern_name(Pattern pattern) {
    static const char *const names[PATTERN_COUNT] = {
        "noise",  "positive", "flat", "ramp",    "bell",  "Haar",
        "halves", "Nyquist",  "tone", "impulse", "spike", "zeros",
    };
    return names[pattern];
}

/* An element's position within its channel, and within its row. */
typedef struct Position {
    int64_t place, places, column, columns;
} Position;

static double value_at(Pattern pattern, Position at, double level, Random *random) {
    const double along = ((double)at.place + 0.5) / (double)at.places;
    const bool centre = at.place == at.places / 2;
    switch (pattern) {
    case NOISE:
        return 2 * random_fraction(random) - 1;
    case POSITIVE:
        return random_fraction(random);
    case FLAT:
        return level;
    case RAMP:
        return level + along;
    case BELL:
        return level * exp(-100 * (along - 0.5) * (along - 0.5));
    case HAAR:
        return 2 * at.column < at.columns ? -level : level;
    case HALVES:
        return along < 0.5 ? -level : level;
    case NYQUIST:
        return at.column % 2 ? -level : level;
    case TONE:
        return level * sin(0.7 * (double)at.column);
    case IMPULSE:
        return centre;
    case SPIKE:
        return centre ? 1e8 : random_fraction(random);
    default:
        return 0;
    }
}

void pattern_fill(Buffer *buffer, Pattern pattern, double scale, uint64_t seed) {
    const olaconv_tensor *tensor = &buffer->tensor;
    Random random = {seed};
    const double level = 0.5 + random_fraction(&random) / 2;
    const int parts = buffer_parts(buffer);

    Position at = {.places = 1, .columns = tensor->shape[tensor->rank - 1]};
    for (int d = 2; d < tensor->rank; d++)
        at.places *= tensor->shape[d];
    for (int64_t real = 0, count = buffer_reals(buffer); real < count; real++) {
        at.place = real / parts % at.places;
        at.column = at.place % at.columns;
        buffer_set(buffer, real, scale * value_at(pattern, at, level, &random));
    }
}
