/* The attributes that convolutions and pools share. */
#ifndef FR_IMPORT_ONNX_OPS_WINDOW_H
#define FR_IMPORT_ONNX_OPS_WINDOW_H

#include "import/onnx/node.h"
#include "oplib/pooling.h"

/* Strides, dilations and pads, for a number of axes from 1 to FR_MAX_SPATIAL. */
fr_window fr_onnx_window(fr_onnx_node *n, int axes);

/* The same and `group`, with auto_pad applied to the image x. The weights get a fixed shape. */
fr_conv_attrs fr_onnx_conv_attrs(fr_onnx_node *n, fr_val x, fr_val w);

fr_pooling fr_onnx_pooling(fr_onnx_node *n, fr_val x);

#endif
