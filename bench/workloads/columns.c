#include "bench/workloads/columns.h"
#include "bench/workloads/workload.h"

const char *const activation_words[] = {"", "relu", "silu", "gelu", "gelu_tanh"};

static const Choice dtypes[] = {
    {"f32", OLACONV_F32}, {"f64", OLACONV_F64},   {"c64", OLACONV_C64}, {"c128", OLACONV_C128},
    {"f16", OLACONV_F16}, {"bf16", OLACONV_BF16}, {"i8", OLACONV_I8},   {NULL, 0},
};
static const Choice filter_dtypes[] = {
    {"same", 0},        {"f32", OLACONV_F32},
    {"i8", OLACONV_I8}, {"e4m3", OLACONV_E4M3},
    {"i4", OLACONV_I4}, {NULL, 0},
};
static const Choice modes[] = {
    {"full", OLACONV_FULL},
    {"valid", OLACONV_VALID},
    {"same", OLACONV_SAME},
    {"causal", OLACONV_CAUSAL},
    {NULL, 0},
};
static const Choice boundaries[] = {
    {"constant", OLACONV_BOUNDARY_CONSTANT},   {"nearest", OLACONV_BOUNDARY_NEAREST},
    {"symmetric", OLACONV_BOUNDARY_SYMMETRIC}, {"mirror", OLACONV_BOUNDARY_MIRROR},
    {"wrap", OLACONV_BOUNDARY_WRAP},           {NULL, 0},
};
static const Choice layouts[] = {{"channels-first", CHANNELS_FIRST},
                                 {"channels-last", CHANNELS_LAST},
                                 {"channels-last-input", CHANNELS_LAST_INPUT},
                                 {NULL, 0}};

const ColumnInfo workload_columns[COLUMN_COUNT] = {
    [NAME] = {"name", NULL, NULL},
    [DTYPE] = {"dtype", NULL, dtypes},
    [BATCH] = {"batch", NULL, NULL},
    [IN_CHANNELS] = {"in_channels", NULL, NULL},
    [OUT_CHANNELS] = {"out_channels", NULL, NULL},
    [GROUPS] = {"groups", NULL, NULL},
    [SIZE] = {"size", NULL, NULL},
    [FILTER] = {"filter", NULL, NULL},
    [STRIDE] = {"stride", NULL, NULL},
    [PADDING] = {"padding", NULL, modes},
    [BOUNDARY] = {"boundary", "constant", boundaries},
    [DILATION] = {"dilation", "1", NULL},
    [LAYOUT] = {"layout", "channels-first", layouts},
    [FILTER_DTYPE] = {"filter_dtype", "same", filter_dtypes},
    [EPILOGUE] = {"epilogue", "none", NULL},
};
