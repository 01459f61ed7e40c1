/* How the launcher has the trainer, which alone knows the networks, write an ONNX file:
 *
 *     trainer --onnx CHECKPOINT FILE [KEY=VALUE]...
 *
 * The trainer prints nothing but the message of a failure, and exits as `launch` would. */
#ifndef IPC_ONNX_H
#define IPC_ONNX_H

#define ONNX_OPTION "--onnx"

/* By this name a file is known as one of our exports. */
#define ONNX_PRODUCER "millrace"

#endif
