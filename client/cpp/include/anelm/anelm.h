#pragma once

// The whole SDK. Start at Client.

#include "anelm/admin.h"
#include "anelm/call.h"
#include "anelm/client.h"
#include "anelm/embedding.h"
#include "anelm/error.h"
#include "anelm/input.h"
#include "anelm/model.h"
#include "anelm/output.h"
#include "anelm/priority.h"
#include "anelm/reply.h"
#include "anelm/sampling.h"
#include "anelm/self_test.h"
#include "anelm/session.h"
#include "anelm/tools.h"
#include "anelm/typed.h"
#include "anelm/version.h"
