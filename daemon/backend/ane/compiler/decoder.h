#pragma once

#include "daemon/backend/ane/compiler/constants.h"
#include "daemon/backend/ane/compiler/graph.h"
#include "daemon/backend/ane/compiler/program.h"
#include "daemon/model/spec.h"

namespace anelmd::ane {

// Neither checks a limit.
Graph BuildDecoder(const ModelSpec& spec, const DecoderConstants& constants, Form form,
                   Shape shape);
Graph BuildHead(const ModelSpec& spec, const HeadConstants& constants);

}  // namespace anelmd::ane
