/* The attributes that convolutions and pools share. */
#ifndef FR_IMPORT_ONNX_OPS_WINDOW_H
#define FR_IMPORT_ONNX_OPS_WINDOW_H

#include "import/onnx/node.h"
#include "oplib/pooling.h"

/* Strides, dilations and pads, for a number of axes from 1 to FR_MAX_SPATIAL. */
fr_window fr_onnx_window(fr_onnx_node *n, int axes);

/* A convolution's window and `group`, with auto_pad applied for the image x. The shape of the
 * weights must be known at compile time. */
fr_conv_attrs fr_onnx_conv_attrs(fr_onnx_node *n, fr_val x, fr_val w);

fr_pooling fr_onnx_pooling(fr_onnx_node *n, fr_val x);

#endif
