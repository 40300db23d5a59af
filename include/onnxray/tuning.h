#ifndef ONNXRAY_TUNING_H
#define ONNXRAY_TUNING_H

#endif
