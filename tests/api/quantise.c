/* olaconv_quantise and olaconv_restore, and what each format costs a layer in accuracy. */
#include "tests/support/generator.h"

#include <float.h>

static const olaconv_dtype formats[] = {OLACONV_I8, OLACONV_E4M3, OLACONV_I4};

static olaconv_tensor rows_of(olaconv_dtype dtype, int64_t channels, int64_t taps) {
    return olaconv_packed(dtype, 3, (int64_t[]){channels, 1, taps});
}

Test(quantise, gives_the_codes_that_were_worked_out) {
    const olaconv_tensor filter = rows_of(OLACONV_F32, 3, 3);
    static const struct {
        float values[9], scales[3];
        uint8_t codes[10];
    } cases[] = {
        {{254, -5, 7, 0, 0, 0, -127, 1.4F, 126.6F},
         {2, 1, 1},
         {127, 0xfe, 4, 0, 0, 0, 0x81, 1, 127, 0xaa}},
        {{896, -2, 34, 0, 0, 0, -448, 19, 0x1p-9F},
         {2, 1, 1},
         {0x7e, 0xb8, 0x58, 0, 0, 0, 0xfe, 0x5a, 1, 0xaa}},
        {{14, -5, 7, 0, 0, 0, -7, 1.4F, -1},
         {2, 1, 1},
         {0xe7, 0x04, 0, 0x19, 0x0f, 0xaa, 0xaa, 0xaa, 0xaa, 0xaa}},
    };
    for (int i = 0; i < LENGTH_OF(formats); i++) {
        uint8_t codes[10];
        float scales[3];
        memset(codes, 0xaa, sizeof codes);
        ASSERT_OK(olaconv_quantise(&filter, cases[i].values, formats[i], codes, scales));
        cr_expect_arr_eq(codes, cases[i].codes, sizeof codes, "the codes of format %d", i);
        cr_expect_arr_eq(scales, cases[i].scales, sizeof scales, "the scales of format %d", i);
    }
}

/* Half a step of the format, and half a step of the type that is restored to. */
static double allowed_error(olaconv_dtype format, olaconv_dtype dtype, double value, double scale) {
    const double step = format == OLACONV_E4M3 ? fmax(fabs(value) / 8, scale * 0x1p-9) : scale;
    const double roundoff = dtype == OLACONV_F16    ? 0x1p-11
                            : dtype == OLACONV_BF16 ? 0x1p-8
                                                    : 0x1p-24;
    const double smallest = dtype == OLACONV_F16    ? 0x1p-24
                            : dtype == OLACONV_BF16 ? 0x1p-133
                                                    : 0x1p-149;
    return step / 2 + fmax((fabs(value) + step) * roundoff, smallest / 2);
}

static void check_round_trip(olaconv_dtype dtype, olaconv_dtype format, double largest,
                             Random *random) {
    enum { CHANNELS = 3, TAPS = 45 };
    olaconv_tensor filter = olaconv_packed(dtype, 4, (int64_t[]){CHANNELS, 3, 3, 5});
    const olaconv_tensor packed = olaconv_packed(format, 4, filter.shape);
    scramble_layout(&filter, random, false);
    Buffer values = buffer_create(&filter, NO_DEVICE, GUARD_ZONES),
           restored = buffer_create(&filter, NO_DEVICE, GUARD_ZONES),
           codes = buffer_create(&packed, NO_DEVICE, (Margins){0, 0});
    pattern_fill(&values, NOISE, largest, random_bits(random));
    for (int channel = 0; channel < CHANNELS; channel++)
        buffer_set(&values, channel * TAPS + 7, channel % 2 ? largest : -largest);
    buffer_upload(&values);
    buffer_upload(&restored);

    float scales[CHANNELS];
    ASSERT_OK(olaconv_quantise(&filter, buffer_data(&values), format, buffer_data(&codes), scales));
    ASSERT_OK(
        olaconv_restore(&filter, buffer_data(&restored), format, buffer_data(&codes), scales));
    buffer_download(&codes);
    buffer_download(&restored);
    cr_expect(buffer_gaps_are_intact(&restored) && buffer_is_unchanged(&values));
    const double top = format == OLACONV_I8 ? 127 : format == OLACONV_E4M3 ? 448 : 7;
    for (int i = 0; i < CHANNELS * TAPS; i++) {
        const double value = buffer_get(&values, i), scale = scales[i / TAPS],
                     code = fabs(buffer_get(&codes, i));
        const bool reaches_top = i % TAPS != 7 || scale < FLT_MIN || code == top;
        if (!(scale > 0 && code <= top && reaches_top &&
              fabs(buffer_get(&restored, i) - value) <= allowed_error(format, dtype, value, scale)))
            cr_assert_fail("%s %a is %g in %s with the scale %a, and comes back as %a",
                           dtype_name(dtype), value, code, dtype_name(format), scale,
                           buffer_get(&restored, i));
    }
    buffer_destroy(&values);
    buffer_destroy(&restored);
    buffer_destroy(&codes);
}

Test(quantise, restores_strided_weights_of_any_size_to_within_half_a_step) {
    static const struct {
        olaconv_dtype dtype;
        double largest;
    } cases[] = {
        {OLACONV_F32, 0.3},      {OLACONV_F32, FLT_MAX},        {OLACONV_F32, FLT_MIN},
        {OLACONV_F32, 0x1p-149}, {OLACONV_F32, 180 * 0x1p-149}, {OLACONV_F32, 10 * 0x1p-149},
        {OLACONV_F16, 1},        {OLACONV_F16, 65504},          {OLACONV_F16, 0x1p-22},
        {OLACONV_BF16, 3},       {OLACONV_BF16, 0x1.fep127},    {OLACONV_BF16, 0x1p-131},
    };
    Random random = {1};
    for (int i = 0; i < LENGTH_OF(cases); i++)
        for (int k = 0; k < LENGTH_OF(formats); k++)
            check_round_trip(cases[i].dtype, formats[k], cases[i].largest, &random);
}

#define INVALID(call, cause) EXPECT_REFUSAL(call, OLACONV_ERROR_INVALID, cause)

Test(quantise, refuses_bad_arguments_and_writes_nothing) {
    const olaconv_tensor filter = rows_of(OLACONV_F32, 2, 2), doubles = rows_of(OLACONV_F64, 1, 2),
                         empty = rows_of(OLACONV_F32, 0, 2), unset = {0};
    olaconv_tensor broadcast = filter;
    broadcast.stride[0] = 0;
    float values[] = {1, 2, 3, NAN}, scales[] = {-1, -1};
    uint8_t codes[] = {9, 9, 9, 9};

    INVALID(olaconv_quantise(&filter, values, OLACONV_I8, codes, scales),
            "tap 1 of output channel 1");
    values[3] = -INFINITY;
    INVALID(olaconv_quantise(&filter, values, OLACONV_E4M3, codes, scales), "must be finite");
    values[3] = 4;
    INVALID(olaconv_quantise(NULL, values, OLACONV_I8, codes, scales), "filter is NULL");
    INVALID(olaconv_quantise(&unset, values, OLACONV_I8, codes, scales), "filter.rank is 0");
    INVALID(olaconv_quantise(&empty, values, OLACONV_I8, codes, scales), "must not be empty");
    INVALID(olaconv_quantise(&filter, NULL, OLACONV_I8, codes, scales), "values is NULL");
    INVALID(olaconv_quantise(&filter, values, OLACONV_F16, codes, scales), "dtype is 5");
    INVALID(olaconv_quantise(&filter, values, OLACONV_I8, NULL, scales), "quantised is NULL");
    INVALID(olaconv_quantise(&filter, values, OLACONV_I8, codes, NULL), "scales is NULL");
    INVALID(olaconv_quantise(&filter, values, OLACONV_I8, values, scales), "overlap");
    EXPECT_REFUSAL(olaconv_quantise(&doubles, values, OLACONV_I8, codes, scales),
                   OLACONV_ERROR_UNSUPPORTED, "filter.dtype is f64");
    INVALID(olaconv_restore(&broadcast, values, OLACONV_I8, codes, scales), "overlaps itself");
    INVALID(olaconv_restore(&filter, values, OLACONV_I8, codes, NULL), "scales is NULL");
    INVALID(olaconv_restore(&filter, (char *)values + 1, OLACONV_I8, codes, scales), "aligned");
    for (int i = 0; i < 4; i++)
        cr_expect(values[i] == (float)(i + 1) && codes[i] == 9 && scales[i / 2] == -1);
}

static void fill_normal(Buffer *buffer, Random *random) {
    for (int64_t i = 0; i < buffer_reals(buffer); i++) {
        const double radius = sqrt(-2 * log(1 - random_fraction(random)));
        buffer_set(buffer, i, radius * cos(2 * acos(-1) * random_fraction(random)));
    }
}

/* Of a layer in narrow types, against the same one in f32. */
static double relative_error(const Trial *exact, Shape shape) {
    Trial trial = trial_of(exact->solver, problem_of(shape));
    const double unit = shape.dtype == OLACONV_I8 ? 1 / 127.0 : 1;
    trial.problem.input_scale = unit;
    cr_assert(trial_open(&trial));
    for (int64_t i = 0; i < buffer_reals(&trial.input); i++)
        buffer_set(&trial.input, i, buffer_get(&exact->input, i) / unit);
    if (holds_codes(trial.problem.filter.dtype)) {
        ASSERT_OK(olaconv_quantise(&exact->problem.filter, buffer_data(&exact->weights),
                                   trial.problem.filter.dtype, buffer_data(&trial.weights),
                                   buffer_data(&trial.scales)));
        buffer_download(&trial.weights);
        buffer_download(&trial.scales);
    } else {
        for (int64_t i = 0; i < buffer_reals(&trial.weights); i++)
            buffer_set(&trial.weights, i, buffer_get(&exact->weights, i));
    }
    trial_run(&trial);

    double errors = 0, squares = 0;
    for (int64_t i = 0; i < buffer_reals(&trial.output); i++) {
        errors += pow(buffer_get(&trial.output, i) - buffer_get(&exact->output, i), 2);
        squares += pow(buffer_get(&exact->output, i), 2);
    }
    trial_close(&trial);
    return sqrt(errors / squares);
}

/* The table in docs/accuracy.md. In the bounds suite, which does not run under the sanitizers. */
Test(bounds, each_format_has_its_documented_error) {
    static const Shape layers[] = {
        {.size = {40, 40}, .taps = {7, 7}, .inputs = 4, .outputs = 16, .mode = OLACONV_VALID},
        {.size = {14, 14}, .taps = {3, 3}, .inputs = 64, .outputs = 64, .mode = OLACONV_VALID},
    };
    static const struct {
        olaconv_dtype data, filter;
        double error[LENGTH_OF(layers)];
    } rows[] = {
        {OLACONV_F16, OLACONV_F16, {3.5e-4, 3.5e-4}},
        {OLACONV_BF16, OLACONV_BF16, {2.8e-3, 2.8e-3}},
        {OLACONV_F32, OLACONV_I8, {6.5e-3, 7.5e-3}},
        {OLACONV_F32, OLACONV_E4M3, {2.6e-2, 2.6e-2}},
        {OLACONV_F32, OLACONV_I4, {1.2e-1, 1.4e-1}},
        {OLACONV_I8, OLACONV_I8, {7.6e-3, 8.4e-3}},
        {OLACONV_I8, OLACONV_I4, {1.2e-1, 1.4e-1}},
    };
    for (int i = 0; i < LENGTH_OF(layers); i++) {
        Trial exact = trial_of(solver_named("cpu-generic"), problem_of(layers[i]));
        cr_assert(trial_open(&exact));
        fill_normal(&exact.weights, &(Random){1});
        trial_run(&exact);
        for (int k = 0; k < LENGTH_OF(rows); k++) {
            Shape shape = layers[i];
            shape.dtype = rows[k].data;
            shape.layer.filter_dtype = rows[k].filter;
            const double error = relative_error(&exact, shape);
            cr_expect(fabs(error / rows[k].error[i] - 1) < 0.05, "layer %d, %s with %s: %.2e", i,
                      dtype_name(rows[k].data), dtype_name(rows[k].filter), error);
        }
        trial_close(&exact);
    }
}
