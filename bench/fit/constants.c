#include "bench/fit/constants.h"

#include "src/planner/price.h"

#include <stdlib.h>

#define VALUE_FORMAT "%.3g"

/* A model's row comes before its constants' rows, which do not name it. */
static const ConstantRow rows[] = {
#define CONSTANT(name, value, unit, meaning) {NULL, NULL, #name, unit, meaning},
#define MODEL(Type, model, ...) {#Type, #model, NULL, NULL, NULL}, __VA_ARGS__
#include "internal/gpu_constants.def"
};

ConstantRow constant_row(int index) {
    const ConstantRow *model = rows, *row = rows;
    for (; row->model || index-- > 0; row++)
        if (row->model)
            model = row;
    return (ConstantRow){model->model_type, model->model, row->name, row->unit, row->meaning};
}

Constants compiled_constants(void) {
    return (Constants){.named = fitted_constants};
}

Constants rounded_constants(const Constants *constants) {
    Constants rounded;
    for (int index = 0; index < CONSTANT_COUNT; index++) {
        char text[32];
        snprintf(text, sizeof text, VALUE_FORMAT, constants->value[index]);
        rounded.value[index] = strtod(text, NULL);
    }
    return rounded;
}

void write_constants(FILE *file, const Constants *constants, const char *card) {
    fprintf(file,
            "/* The constants of the GPU cost models, as `olaconv-bench fit` writes them.\n"
            " * To add one, add its row with a guess above 0, and fit again.\n"
            " *\n"
            " * Fitted on: %s\n"
            " *\n"
            " * CONSTANT(name, value, unit, meaning). A slot is one instruction of one warp. */\n",
            card);
    const double *value = constants->value;
    for (const ConstantRow *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        if (row->model)
            fprintf(file, "%s\nMODEL(%s, %s,\n", row == rows ? "" : ")\n", row->model_type,
                    row->model);
        else
            fprintf(file, "  CONSTANT(%s, " VALUE_FORMAT ", \"%s\", \"%s\")\n", row->name, *value++,
                    row->unit, row->meaning);
    }
    fputs(")\n", file);
}
