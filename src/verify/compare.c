#include "src/verify/compare.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "src/verify/result_bounds.h"

#include <float.h>
#include <math.h>

/* One checked output. */
typedef struct Reading {
    int64_t place;
    double expected[2];
    double error;
    Bound bound;    /* before it was stored; for the FFT, without the transform's part */
    Bound promised; /* likewise */
} Reading;

typedef struct Comparison {
    Reference *reference;
    const Sample *sample;
    Arithmetic arithmetic;
    bool checks_promise;
    olaconv_report *report;
    int64_t *places; /* of the current channel, or NULL for all of them */
    int64_t place_count;
    Reading *readings; /* at those places, for the FFT, whose bound is known only after the last */
    TapProfile taps;   /* of the current channel */
    double peak;       /* the largest fft_peak in it so far */
    Bound window, promised; /* of the output being read */
    int64_t first_source;   /* of the group that largest_sample belongs to */
    double largest_sample;  /* for the FFT */
    double worst_ratio;
    /* The wider type holds the square of any double. */
    long double error_squares, bound_squares, reference_squares;
} Comparison;

static double modulus(const double *value) {
    return value[1] == 0 ? fabs(value[0]) : hypot(value[0], value[1]);
}

static bool is_fft(const Comparison *comparison) {
    return comparison->report->algorithm == OLACONV_ALGORITHM_FFT;
}

static void select_channel(Comparison *comparison, int64_t channel) {
    reference_select_channel(comparison->reference, channel);
    comparison->taps = profile_taps(comparison->reference);
    comparison->peak = 0;
}

static void observe_member(void *context, const Member *member) {
    Comparison *comparison = context;
    const Reference *reference = comparison->reference;
    const bool divides = reference->problem->missing;
    Bound of_sum = {0, 0}, promised = {0, 0};
    if (comparison->checks_promise || divides)
        promised = promised_bound(reference);
    if (!is_fft(comparison))
        of_sum = direct_bound(reference, &comparison->taps, comparison->arithmetic);
    else if (divides)
        of_sum = promised;
    else
        comparison->peak = greater(comparison->peak, fft_peak(reference, &comparison->taps));
    if (divides) {
        of_sum = quotient_bound(reference, of_sum, member->sum[0], is_fft(comparison),
                                comparison->arithmetic);
        promised =
            quotient_bound(reference, promised, member->sum[0], true, comparison->arithmetic);
    }
    add_member_bound(&comparison->window, reference, member, of_sum);
    if (comparison->checks_promise)
        add_member_bound(&comparison->promised, reference, member, promised);
}

static Reading read_output(Comparison *comparison, int64_t channel, int64_t place) {
    const Array *output = comparison->sample->output;
    const Index index = array_index(output, channel, place);
    const int64_t offset = array_offset(output, &index);

    Reading reading = {.place = place};
    comparison->window = comparison->promised = (Bound){0, 0};
    evaluate_result(comparison->reference, &index, reading.expected, observe_member, comparison);
    reading.bound = comparison->window;
    reading.promised = comparison->promised;
    double difference[2] = {0, 0};
    for (int part = 0; part < (output->parts == 2 ? 2 : 1); part++)
        difference[part] = stored_difference(
            comparison->reference, array_real(output, offset + part), reading.expected[part]);
    reading.error = modulus(difference);
    return reading;
}

/* Terms that are not finite spoil a bound. The output must then match exactly. */
static double usable(double bound) {
    return isfinite(bound) && bound > 0 ? bound : DBL_MIN;
}

static void add_to_norms(Comparison *comparison, const Reading *reading) {
    const long double size = modulus(reading->expected);
    if (isfinite(size)) {
        comparison->reference_squares += size * size;
        comparison->error_squares += (long double)reading->error * reading->error;
    }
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

    const Array *output = comparison->sample->output;
    const olaconv_tensor *tensor = &comparison->reference->problem->output;
    const Index index = array_index(output, channel, reading->place);
    const int64_t offset = array_offset(output, &index);
    report->actual = array_real(output, offset);
    report->actual_imaginary = output->parts == 2 ? array_real(output, offset + 1) : 0;
    for (int d = 0; d < tensor->rank; d++)
        report->worst_index[d] = index.at[array_dimension(tensor, d)];
}

static int64_t place_at(const Comparison *comparison, int64_t number) {
    return comparison->places ? comparison->places[number] : number;
}

static void judge(Comparison *comparison, int64_t channel, const Reading *reading) {
    Bound of_sum = reading->bound;
    if (comparison->checks_promise)
        of_sum.element = fmin(of_sum.element, reading->promised.element);
    const Bound bound = stored_bound(comparison->reference, of_sum, reading->expected);
    const long double typical = usable(bound.typical);
    comparison->bound_squares += typical * typical;
    add_to_norms(comparison, reading);
    keep_if_worst(comparison, channel, reading, usable(bound.element));
    comparison->report->mismatched += reading->error > usable(bound.element);
}

/* For outputs that have bounds of their own. */
static void compare_each_output(Comparison *comparison, int64_t channel) {
    for (int64_t k = 0; k < comparison->place_count; k++) {
        const Reading reading = read_output(comparison, channel, place_at(comparison, k));
        judge(comparison, channel, &reading);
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

/* A bound that all of a window's members share is that of their maximum and of their mean. */
static void compare_fft_channel(Comparison *comparison, int64_t channel) {
    for (int64_t k = 0; k < comparison->place_count; k++)
        comparison->readings[k] = read_output(comparison, channel, place_at(comparison, k));

    const Bound bound = fft_bound(comparison->reference, &comparison->taps,
                                  largest_sample_in_group(comparison, channel), comparison->peak);
    for (int64_t k = 0; k < comparison->place_count; k++) {
        Reading *reading = &comparison->readings[k];
        reading->bound.element += bound.element;
        reading->bound.typical += bound.typical;
        judge(comparison, channel, reading);
    }
}

static void compare_sample(Comparison *comparison) {
    const Sample *sample = comparison->sample;
    for (int64_t number = 0; number < sample->channels; number++) {
        const int64_t channel = sample_channel(sample, number);
        comparison->place_count = sample->every_place
                                      ? sample->places
                                      : sample_places(sample, channel, comparison->places);
        comparison->report->checked += comparison->place_count;

        select_channel(comparison, channel);
        if (is_fft(comparison) && !comparison->reference->problem->missing)
            compare_fft_channel(comparison, channel);
        else
            compare_each_output(comparison, channel);
    }
}

/* Looks beyond the sample for a NaN or an infinity that the reference does not have. One is enough,
 * and an output full of them would take as long to judge as to compute. */
static void search_for_non_finite(Comparison *comparison) {
    const Array *output = comparison->sample->output;
    for (int64_t channel = 0; channel < output->shape[CHANNEL]; channel++) {
        int64_t place = array_find_non_finite(output, channel, 0);
        if (place >= 0)
            select_channel(comparison, channel);
        for (; place >= 0; place = array_find_non_finite(output, channel, place + 1)) {
            const Reading reading = read_output(comparison, channel, place);
            if (isinf(reading.error)) {
                keep_if_worst(comparison, channel, &reading, usable(reading.bound.element));
                comparison->report->checked++;
                comparison->report->mismatched++;
                return;
            }
        }
    }
}

olaconv_status compare_outputs(Reference *reference, const Sample *sample, Arithmetic arithmetic,
                               bool checks_promise, olaconv_report *report) {
    const int64_t place_count = sample->every_place ? 0 : sample->places;
    const int64_t reading_count = report->algorithm == OLACONV_ALGORITHM_FFT ? sample->places : 0;
    void *memory = NULL;
    TRY(device_allocate(NO_DEVICE, &memory,
                        place_count * (int64_t)sizeof(int64_t) +
                            reading_count * (int64_t)sizeof(Reading),
                        "the outputs to check"));
    Comparison comparison = {
        .reference = reference,
        .sample = sample,
        .arithmetic = arithmetic,
        .checks_promise = checks_promise,
        .report = report,
        .places = place_count ? memory : NULL,
        .readings = reading_count ? (Reading *)((int64_t *)memory + place_count) : NULL,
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
