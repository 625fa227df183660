"""Plain values that describe a convolution: element types, and the C API's structs."""
