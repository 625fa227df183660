#include "src/verify/compare.h"

#include "src/device.h"
#include "src/verify/bounds.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* One checked output. */
typedef struct Reading {
    int64_t place;
    double expected[2], actual[2];
    double error;
} Reading;

typedef struct Comparison {
    Reference *reference;
    const Sample *sample;
    const Solver *solver;
    olaconv_report *report;
    int64_t *places; /* of the current channel, or NULL for all of them */
    int64_t place_count;
    double *errors; /* at those places, for the FFT, whose bound is known only after the last */
    int64_t first_source;  /* of the group that largest_sample belongs to */
    double largest_sample; /* for the FFT */
    double worst_ratio;
    /* The wider type holds the square of any double. */
    long double error_squares, bound_squares, reference_squares;
} Comparison;

static double modulus(const double *value) {
    return value[1] == 0 ? fabs(value[0]) : hypot(value[0], value[1]);
}

static double difference(double actual, double expected, bool is_double) {
    if (isfinite(actual) && isfinite(expected))
        return actual - expected;
    if (!is_double && fabs(expected) > FLT_MAX)
        expected *= INFINITY; /* the right answer overflows */
    return actual == expected || (isnan(actual) && isnan(expected)) ? 0 : INFINITY;
}

static Reading read_output(Comparison *comparison, int64_t channel, int64_t place) {
    const Array *output = comparison->sample->output;
    const Index index = array_index(output, channel, place);
    const int64_t offset = array_offset(output, &index);

    Reading reading = {.place = place};
    reference_evaluate(comparison->reference, &index, reading.expected);
    reading.actual[0] = array_real(output, offset);
    reading.actual[1] = output->parts == 2 ? array_real(output, offset + 1) : 0;
    reading.error = modulus((double[]){
        difference(reading.actual[0], reading.expected[0], output->is_double),
        difference(reading.actual[1], reading.expected[1], output->is_double),
    });
    return reading;
}

/* Terms that are not finite spoil a bound. The output must then match exactly. */
static double usable(double bound) {
    return isfinite(bound) ? bound : DBL_MIN;
}

static void add_to_norms(Comparison *comparison, const Reading *reading) {
    const long double size = modulus(reading->expected);
    if (isfinite(size)) {
        comparison->reference_squares += size * size;
        comparison->error_squares += (long double)reading->error * reading->error;
    }
}

static void add_to_l2_bound(Comparison *comparison, Bound bound, int64_t outputs) {
    const long double typical = usable(bound.typical);
    comparison->bound_squares += typical * typical * (long double)outputs;
}

static void keep_if_worst(Comparison *comparison, int64_t channel, const Reading *reading,
                          double bound) {
    if (reading->error / bound <= comparison->worst_ratio)
        return;
    comparison->worst_ratio = reading->error / bound;

    olaconv_report *report = comparison->report;
    report->worst_error = reading->error;
    report->worst_bound = bound;
    report->expected = reading->expected[0];
    report->expected_imaginary = reading->expected[1];
    report->actual = reading->actual[0];
    report->actual_imaginary = reading->actual[1];

    const olaconv_tensor *tensor = &comparison->reference->problem->output;
    const Index index = array_index(comparison->sample->output, channel, reading->place);
    for (int d = 0; d < tensor->rank; d++)
        report->worst_index[d] = index.at[array_dimension(tensor, d)];
}

static int64_t place_at(const Comparison *comparison, int64_t number) {
    return comparison->places ? comparison->places[number] : number;
}

static void compare_direct_channel(Comparison *comparison, int64_t channel) {
    const TapProfile taps = profile_taps(comparison->reference);
    for (int64_t k = 0; k < comparison->place_count; k++) {
        const Reading reading = read_output(comparison, channel, place_at(comparison, k));
        const Bound bound = direct_bound(comparison->reference, &taps,
                                         strcmp(comparison->solver->name, "cuda-tensor") == 0);
        add_to_norms(comparison, &reading);
        add_to_l2_bound(comparison, bound, 1);
        keep_if_worst(comparison, channel, &reading, usable(bound.element));
        comparison->report->mismatched += reading.error > usable(bound.element);
    }
}

/* Over all batch items, since two of them may share a transform. */
static double largest_sample_in_group(Comparison *comparison, int64_t channel) {
    const Reference *reference = comparison->reference;
    const olaconv_problem *problem = reference->problem;
    const int64_t first = reference_first_source(reference, channel);
    if (first == comparison->first_source)
        return comparison->largest_sample;

    double largest = 0;
    for (int axis = 0; axis < problem->input.rank - SPACE; axis++) {
        const bool padded = problem->pad_before[axis] > 0 || problem->pad_after[axis] > 0;
        const double fill = fmax(fabs(problem->fill), fabs(problem->fill_imaginary));
        if (padded && problem->boundary == OLACONV_BOUNDARY_CONSTANT && isfinite(fill))
            largest = fill;
    }
    for (int64_t source = first; source < first + reference->filter->shape[CHANNEL]; source++)
        largest = fmax(largest, array_largest(reference->input, source));

    comparison->first_source = first;
    comparison->largest_sample = largest;
    return largest;
}

static void compare_fft_channel(Comparison *comparison, int64_t channel) {
    const TapProfile taps = profile_taps(comparison->reference);
    Reading worst = {.error = -1};
    double peak = 0;
    for (int64_t k = 0; k < comparison->place_count; k++) {
        const Reading reading = read_output(comparison, channel, place_at(comparison, k));
        add_to_norms(comparison, &reading);
        if (isfinite(modulus(reading.expected)))
            peak = fmax(peak, fft_peak(comparison->reference, &taps));
        if (reading.error > worst.error)
            worst = reading;
        comparison->errors[k] = reading.error;
    }

    const Bound bound =
        fft_bound(comparison->reference, &taps, largest_sample_in_group(comparison, channel), peak);
    add_to_l2_bound(comparison, bound, comparison->place_count);
    keep_if_worst(comparison, channel, &worst, usable(bound.element));
    for (int64_t k = 0; k < comparison->place_count; k++)
        comparison->report->mismatched += comparison->errors[k] > usable(bound.element);
}

static void compare_sample(Comparison *comparison) {
    const Sample *sample = comparison->sample;
    for (int64_t number = 0; number < sample->channels; number++) {
        const int64_t channel = sample_channel(sample, number);
        comparison->place_count = sample->every_place
                                      ? sample->places
                                      : sample_places(sample, channel, comparison->places);
        comparison->report->checked += comparison->place_count;

        reference_select_channel(comparison->reference, channel);
        if (comparison->report->algorithm == OLACONV_ALGORITHM_FFT)
            compare_fft_channel(comparison, channel);
        else
            compare_direct_channel(comparison, channel);
    }
}

/* Looks beyond the sample for a NaN or an infinity that the reference does not have. One is enough,
 * and an output full of them would take as long to judge as to compute. */
static void search_for_non_finite(Comparison *comparison) {
    const Array *output = comparison->sample->output;
    for (int64_t channel = 0; channel < output->shape[CHANNEL]; channel++) {
        int64_t place = array_find_non_finite(output, channel, 0);
        if (place >= 0)
            reference_select_channel(comparison->reference, channel);
        for (; place >= 0; place = array_find_non_finite(output, channel, place + 1)) {
            const Reading reading = read_output(comparison, channel, place);
            if (isinf(reading.error)) {
                const TapProfile taps = profile_taps(comparison->reference);
                const Bound bound =
                    direct_bound(comparison->reference, &taps,
                                 strcmp(comparison->solver->name, "cuda-tensor") == 0);
                keep_if_worst(comparison, channel, &reading, usable(bound.element));
                comparison->report->checked++;
                comparison->report->mismatched++;
                return;
            }
        }
    }
}

olaconv_status compare_outputs(Reference *reference, const Sample *sample, const Solver *solver,
                               olaconv_report *report) {
    const int64_t place_count = sample->every_place ? 0 : sample->places;
    const int64_t error_count = report->algorithm == OLACONV_ALGORITHM_FFT ? sample->places : 0;
    void *memory = NULL;
    TRY(device_allocate(NO_DEVICE, &memory,
                        place_count * (int64_t)sizeof(int64_t) +
                            error_count * (int64_t)sizeof(double),
                        "the outputs to check"));
    Comparison comparison = {
        .reference = reference,
        .sample = sample,
        .solver = solver,
        .report = report,
        .places = place_count ? memory : NULL,
        .errors = error_count ? (double *)((int64_t *)memory + place_count) : NULL,
        .first_source = -1,
        .worst_ratio = -1,
    };

    report->total = sample->output->shape[CHANNEL] * array_place_count(sample->output);
    compare_sample(&comparison);
    if (report->checked < report->total && !isinf(report->worst_error))
        search_for_non_finite(&comparison);

    const long double norm = comparison.reference_squares > 0 ? comparison.reference_squares : 1;
    report->relative_l2_error = (double)sqrtl(comparison.error_squares / norm);
    report->relative_l2_bound = (double)sqrtl(comparison.bound_squares / norm);
    device_release(NO_DEVICE, memory);
    return OLACONV_OK;
}
