#include "daemon/backend/coreml/seam.h"

const AnelmMlSeam* anelm_ml_seam() { return nullptr; }
