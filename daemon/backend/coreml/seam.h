// Everything that anelm asks of Core ML, as a C interface. On a Mac seam_macos.mm implements it;
// the tests' stand-in implements it anywhere.
//
// No call may be interrupted, and a load can take minutes. A model or a state is used by one thread
// at a time. Whatever a visitor is shown dies when it returns, and a visitor must not throw.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { kAnelmMlVersion = 1, kAnelmMlMaxRank = 5 };

// The values of MLMultiArrayDataType. The low 16 bits are the size in bits.
enum { kAnelmMlFloat16 = 0x10010, kAnelmMlFloat32 = 0x10020, kAnelmMlInt32 = 0x20020 };

enum { kAnelmMlInput, kAnelmMlOutput, kAnelmMlState };

typedef struct AnelmMlModel AnelmMlModel;  // one function of a compiled model, loaded
typedef struct AnelmMlState AnelmMlState;  // its state buffers; may outlive the model

// Filled in by a call that returns false.
typedef struct AnelmMlError {
  char message[1024];
} AnelmMlError;

typedef struct AnelmMlShape {
  int32_t rank;
  int64_t sizes[kAnelmMlMaxRank];
} AnelmMlShape;

// Memory that someone else owns.
typedef struct AnelmMlArray {
  const char* name;
  int32_t type;
  AnelmMlShape shape;
  int64_t strides[kAnelmMlMaxRank];  // in elements; Core ML's own arrays are often not dense
  void* data;
  size_t bytes;
} AnelmMlArray;

typedef struct AnelmMlFeature {
  const char* name;
  int32_t role;
  int32_t type;  // 0 if it is no array
  bool optional;
  const AnelmMlShape* shapes;  // each that it may have; none if the model does not say
  size_t shape_count;
} AnelmMlFeature;

// Where Core ML plans to run a function's operations. Constants run nowhere, and are not counted.
typedef struct AnelmMlPlacement {
  int64_t operations;
  int64_t engine_operations;
  double engine_cost;  // the Neural Engine's share of Core ML's estimate of the work, from 0 to 1
} AnelmMlPlacement;

typedef void (*AnelmMlNameVisitor)(void* context, const char* name);
typedef void (*AnelmMlFeatureVisitor)(void* context, const AnelmMlFeature* feature);
typedef void (*AnelmMlArrayVisitor)(void* context, const AnelmMlArray* array);

// `compiled` is the path of an .mlmodelc folder. A null `function` is the model's default one.
typedef struct AnelmMlSeam {
  int32_t version;
  bool stand_in;

  // Whether this system has states and named functions. If not, nothing else may be called.
  bool (*available)(AnelmMlError* error);

  // Makes `compiled`, which must not exist, from an .mlpackage. It may lack a metadata.json.
  bool (*compile)(const char* package, const char* compiled, AnelmMlError* error);

  // Loads nothing. A model of one function may list none.
  bool (*list_functions)(const char* compiled, AnelmMlNameVisitor visit, void* context,
                         AnelmMlError* error);

  // Can take as long as a load.
  bool (*place)(const char* compiled, const char* function, AnelmMlPlacement* placement,
                AnelmMlError* error);

  // For the CPU and the Neural Engine, never the GPU.
  bool (*load)(const char* compiled, const char* function, AnelmMlModel** model,
               AnelmMlError* error);
  void (*release_model)(AnelmMlModel* model);

  // Visits the inputs, outputs and states, in no particular order.
  bool (*describe)(AnelmMlModel* model, AnelmMlFeatureVisitor visit, void* context,
                   AnelmMlError* error);

  // All zeros. It serves every model that declares the same states.
  bool (*make_state)(AnelmMlModel* model, AnelmMlState** state, AnelmMlError* error);
  void (*release_state)(AnelmMlState* state);

  // Visits the buffer of a state that the model declares, to be read or written. Its address and
  // strides may differ from one visit to the next.
  bool (*access_state)(AnelmMlState* state, const char* name, AnelmMlArrayVisitor visit,
                       void* context, AnelmMlError* error);

  // Reads the inputs, and visits each output in no particular order. `state` is null for a model
  // that has none; after a failure its contents are unknown.
  bool (*predict)(AnelmMlModel* model, AnelmMlState* state, const AnelmMlArray* inputs,
                  size_t input_count, AnelmMlArrayVisitor visit, void* context,
                  AnelmMlError* error);
} AnelmMlSeam;

// Lives as long as the process. Null in a program that was built without Core ML.
const AnelmMlSeam* anelm_ml_seam(void);

#ifdef __cplusplus
}
#endif
