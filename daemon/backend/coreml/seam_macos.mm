// The seam over Apple's Core ML. Compiled with automatic reference counting.
// Whatever it asks of a framework must also be declared in tools/lint/apple.
#import <CoreML/CoreML.h>
#import <Foundation/Foundation.h>
#include <dispatch/dispatch.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/backend/coreml/seam.h"

namespace anelmd::coreml {
namespace {

// Cuts a long text between characters.
bool Fail(AnelmMlError* error, std::string_view text) {
  size_t size = std::min(text.size(), sizeof error->message - 1);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  error->message[text.copy(error->message, size)] = 0;
  return false;
}

}  // namespace
}  // namespace anelmd::coreml

#if __has_include(<CoreML/MLState.h>)

#define ANELM_MACOS_15 API_AVAILABLE(macos(15.0))

struct AnelmMlModel {
  MLModel* model;
};

struct AnelmMlState {
  MLModel* maker;  // Apple does not say that a state may outlive it.
  MLState* state ANELM_MACOS_15;
};

namespace anelmd::coreml {
namespace {

std::string TextOf(NSString* text) {
  const char* const utf8 = text.UTF8String;
  return utf8 != nullptr ? utf8 : "";
}

// Core ML often gives the real cause only in an underlying error.
std::string TextOf(NSError* error) {
  if (error == nil) return "no reason was given";
  const std::string text = TextOf(error.localizedDescription);
  NSError* const cause = error.userInfo[NSUnderlyingErrorKey];
  return cause == nil ? text : text + " (" + TextOf(cause) + ")";
}

void Require(bool succeeded, NSError* error) {
  if (!succeeded) throw std::runtime_error(TextOf(error));
}

// A C++ thread has no pool that drains, and outputs left in one pin IOSurfaces until none are left.
template <typename Body>
bool Guarded(AnelmMlError* error, Body body) {
  @autoreleasepool {
    @try {
      try {
        body();
        return true;
      } catch (const std::exception& exception) {
        return Fail(error, exception.what());
      }
    } @catch (NSException* exception) {
      return Fail(error, TextOf(exception.name) + ": " + TextOf(exception.reason));
    } @catch (...) {
      return Fail(error, "it raised an exception of an unknown type");
    }
  }
}

// Calls start(completion handler), and waits without limit for the result.
template <typename Result, typename Start>
Result Await(Start start) {
  __block Result result = nil;
  __block NSError* failure = nil;
  const dispatch_semaphore_t done = dispatch_semaphore_create(0);
  start(^(Result given, NSError* error) {
    result = given;
    failure = error;
    dispatch_semaphore_signal(done);
  });
  dispatch_semaphore_wait(done, DISPATCH_TIME_FOREVER);
  Require(result != nil, failure);
  return result;
}

NSURL* FolderUrl(const char* path) {
  return [NSURL fileURLWithFileSystemRepresentation:path isDirectory:YES relativeToURL:nil];
}

NSArray<NSNumber*>* Numbers(const int64_t* values, int32_t count) {
  NSMutableArray<NSNumber*>* const numbers = [NSMutableArray array];
  for (int32_t i = 0; i < count; ++i) [numbers addObject:@(values[i])];
  return numbers;
}

void CopyNumbers(NSArray<NSNumber*>* numbers, int64_t (&to)[kAnelmMlMaxRank]) {
  const NSUInteger count = std::min<NSUInteger>(numbers.count, kAnelmMlMaxRank);
  for (NSUInteger i = 0; i < count; ++i) to[i] = numbers[i].longLongValue;
}

AnelmMlShape ShapeOf(NSArray<NSNumber*>* sizes) {
  if (sizes.count > kAnelmMlMaxRank) throw std::runtime_error("an array has more than five axes");
  AnelmMlShape shape{.rank = static_cast<int32_t>(sizes.count)};
  CopyNumbers(sizes, shape.sizes);
  return shape;
}

// Core ML may keep an input after the prediction, so it is given memory of its own.
MLMultiArray* CopyOf(const AnelmMlArray& input) {
  NSArray<NSNumber*>* const shape = Numbers(input.shape.sizes, input.shape.rank);
  NSArray<NSNumber*>* const strides = Numbers(input.strides, input.shape.rank);
  void* const data = std::malloc(input.bytes);
  if (data == nullptr) throw std::bad_alloc();
  std::memcpy(data, input.data, input.bytes);
  const auto type = static_cast<MLMultiArrayDataType>(input.type);
  const auto release = ^(void* bytes) {
    std::free(bytes);
  };
  NSError* error = nil;
  MLMultiArray* const array = [[MLMultiArray alloc] initWithDataPointer:data
                                                                  shape:shape
                                                               dataType:type
                                                                strides:strides
                                                            deallocator:release
                                                                  error:&error];
  // Whether a failed call has freed the memory is not documented, and a leak is the lesser harm.
  Require(array != nil, error);
  return array;
}

ANELM_MACOS_15 void Show(const char* name, MLMultiArray* array, bool writable,
                         AnelmMlArrayVisitor visit, void* context) {
  if (array == nil) throw std::runtime_error("'" + std::string(name) + "' is not an array");
  const AnelmMlArray described{
      .name = name, .type = static_cast<int32_t>(array.dataType), .shape = ShapeOf(array.shape)};
  const auto show = ^(void* bytes, NSInteger size, NSArray<NSNumber*>* strides) {
    AnelmMlArray shown = described;
    CopyNumbers(strides, shown.strides);
    shown.data = bytes;
    shown.bytes = static_cast<size_t>(size);
    visit(context, &shown);
  };
  // Access for writing may swap the buffer, and then only the handler's strides are right.
  if (writable) return [array getMutableBytesWithHandler:show];
  [array getBytesWithHandler:^(const void* bytes, NSInteger size) {
    show(const_cast<void*>(bytes), size, array.strides);
  }];
}

// The GPU runs these graphs several times slower, in many times the memory.
ANELM_MACOS_15 MLModelConfiguration* Configuration(const char* function) {
  MLModelConfiguration* const configuration = [[MLModelConfiguration alloc] init];
  configuration.computeUnits = MLComputeUnitsCPUAndNeuralEngine;
  if (function != nullptr) configuration.functionName = @(function);
  return configuration;
}

ANELM_MACOS_15 bool Compile(const char* package, const char* compiled, AnelmMlError* error) {
  return Guarded(error, [&] {
    NSURL* const temporary = Await<NSURL*>([&](void (^done)(NSURL*, NSError*)) {
      [MLModel compileModelAtURL:FolderUrl(package) completionHandler:done];
    });
    NSFileManager* const files = NSFileManager.defaultManager;
    NSError* failure = nil;
    const bool moved = [files moveItemAtURL:temporary toURL:FolderUrl(compiled) error:&failure];
    if (!moved) [files removeItemAtURL:temporary error:nullptr];
    Require(moved, failure);
  });
}

ANELM_MACOS_15 bool ListFunctions(const char* compiled, AnelmMlNameVisitor visit, void* context,
                                  AnelmMlError* error) {
  using Names = NSArray<NSString*>*;
  return Guarded(error, [&] {
    NSError* failure = nil;
    MLModelAsset* const asset = [MLModelAsset modelAssetWithURL:FolderUrl(compiled) error:&failure];
    Require(asset != nil, failure);
    const Names names = Await<Names>(
        [&](void (^done)(Names, NSError*)) { [asset functionNamesWithCompletionHandler:done]; });
    for (NSString* name in names) visit(context, TextOf(name).c_str());
  });
}

ANELM_MACOS_15 AnelmMlPlacement PlacementOf(MLComputePlan* plan, NSString* function) {
  MLModelStructureProgramFunction* const found = plan.modelStructure.program.functions[function];
  if (found == nil) throw std::runtime_error("its plan has no function '" + TextOf(function) + "'");
  AnelmMlPlacement placement{};
  double whole_cost = 0;
  for (MLModelStructureProgramOperation* operation in found.block.operations) {
    MLComputePlanDeviceUsage* const usage =
        [plan computeDeviceUsageForMLProgramOperation:operation];
    if (usage == nil) continue;
    const double cost = [plan estimatedCostOfMLProgramOperation:operation].weight;
    ++placement.operations;
    whole_cost += cost;
    if ([usage.preferredComputeDevice isKindOfClass:[MLNeuralEngineComputeDevice class]]) {
      ++placement.engine_operations;
      placement.engine_cost += cost;
    }
  }
  // Without estimates, every operation counts alike.
  placement.engine_cost = whole_cost > 0 ? placement.engine_cost / whole_cost
                                         : static_cast<double>(placement.engine_operations) /
                                               std::max<int64_t>(placement.operations, 1);
  return placement;
}

ANELM_MACOS_15 bool Place(const char* compiled, const char* function, AnelmMlPlacement* placement,
                          AnelmMlError* error) {
  return Guarded(error, [&] {
    MLComputePlan* const plan = Await<MLComputePlan*>([&](void (^done)(MLComputePlan*, NSError*)) {
      [MLComputePlan loadContentsOfURL:FolderUrl(compiled)
                         configuration:Configuration(function)
                     completionHandler:done];
    });
    *placement = PlacementOf(plan, @(function != nullptr ? function : "main"));
  });
}

ANELM_MACOS_15 bool Load(const char* compiled, const char* function, AnelmMlModel** model,
                         AnelmMlError* error) {
  return Guarded(error, [&] {
    NSError* failure = nil;
    MLModel* const loaded = [MLModel modelWithContentsOfURL:FolderUrl(compiled)
                                              configuration:Configuration(function)
                                                      error:&failure];
    Require(loaded != nil, failure);
    *model = new AnelmMlModel{loaded};
  });
}

template <typename Handle>
void Release(Handle* handle) {
  @autoreleasepool {
    delete handle;
  }
}

// A fixed shape comes as an enumeration of one. A range is not listed.
ANELM_MACOS_15 std::vector<AnelmMlShape> ShapesOf(MLFeatureDescription* feature) {
  if (feature.stateConstraint != nil) return {ShapeOf(feature.stateConstraint.bufferShape)};
  MLMultiArrayConstraint* const array = feature.multiArrayConstraint;
  if (array.shapeConstraint.type == MLMultiArrayShapeConstraintTypeRange) return {};
  std::vector<AnelmMlShape> shapes;
  if (array.shapeConstraint.type == MLMultiArrayShapeConstraintTypeEnumerated) {
    for (NSArray<NSNumber*>* shape in array.shapeConstraint.enumeratedShapes) {
      if (shape.count > 0) shapes.push_back(ShapeOf(shape));
    }
  }
  if (shapes.empty() && array.shape.count > 0) shapes.push_back(ShapeOf(array.shape));
  return shapes;
}

ANELM_MACOS_15 void DescribeEach(NSDictionary<NSString*, MLFeatureDescription*>* features,
                                 int32_t role, AnelmMlFeatureVisitor visit, void* context) {
  for (NSString* key in features) {
    MLFeatureDescription* const given = features[key];
    const std::string name = TextOf(key);
    const std::vector<AnelmMlShape> shapes = ShapesOf(given);
    const MLMultiArrayDataType type = given.stateConstraint != nil
                                          ? given.stateConstraint.dataType
                                          : given.multiArrayConstraint.dataType;
    const AnelmMlFeature feature{.name = name.c_str(),
                                 .role = role,
                                 .type = static_cast<int32_t>(type),
                                 .optional = static_cast<bool>(given.isOptional),
                                 .shapes = shapes.data(),
                                 .shape_count = shapes.size()};
    visit(context, &feature);
  }
}

ANELM_MACOS_15 bool Describe(AnelmMlModel* model, AnelmMlFeatureVisitor visit, void* context,
                             AnelmMlError* error) {
  return Guarded(error, [&] {
    MLModelDescription* const description = model->model.modelDescription;
    DescribeEach(description.inputDescriptionsByName, kAnelmMlInput, visit, context);
    DescribeEach(description.outputDescriptionsByName, kAnelmMlOutput, visit, context);
    DescribeEach(description.stateDescriptionsByName, kAnelmMlState, visit, context);
  });
}

ANELM_MACOS_15 bool MakeState(AnelmMlModel* model, AnelmMlState** state, AnelmMlError* error) {
  return Guarded(error, [&] {
    MLState* const made = [model->model newState];
    Require(made != nil, nil);
    *state = new AnelmMlState{model->model, made};
  });
}

ANELM_MACOS_15 bool AccessState(AnelmMlState* state, const char* name, AnelmMlArrayVisitor visit,
                                void* context, AnelmMlError* error) {
  __block bool shown = Fail(error, "it did not show the buffer");
  // Guarded again inside, so that nothing is thrown through Core ML's own frames.
  const auto show = ^(MLMultiArray* buffer) {
    shown = Guarded(error, [=] { Show(name, buffer, /*writable=*/true, visit, context); });
  };
  return Guarded(error, [&] { [state->state getMultiArrayForStateNamed:@(name) handler:show]; }) &&
         shown;
}

ANELM_MACOS_15 bool Predict(AnelmMlModel* model, AnelmMlState* state, const AnelmMlArray* inputs,
                            size_t input_count, AnelmMlArrayVisitor visit, void* context,
                            AnelmMlError* error) {
  return Guarded(error, [&] {
    NSMutableDictionary<NSString*, MLFeatureValue*>* const values =
        [NSMutableDictionary dictionary];
    for (size_t i = 0; i < input_count; ++i) {
      values[@(inputs[i].name)] = [MLFeatureValue featureValueWithMultiArray:CopyOf(inputs[i])];
    }
    NSError* failure = nil;
    MLDictionaryFeatureProvider* const given =
        [[MLDictionaryFeatureProvider alloc] initWithDictionary:values error:&failure];
    Require(given != nil, failure);
    id<MLFeatureProvider> outputs = nil;
    if (state == nullptr) {
      outputs = [model->model predictionFromFeatures:given error:&failure];
    } else {
      outputs = [model->model predictionFromFeatures:given usingState:state->state error:&failure];
    }
    Require(outputs != nil, failure);
    for (NSString* name in outputs.featureNames) {
      Show(TextOf(name).c_str(), [outputs featureValueForName:name].multiArrayValue,
           /*writable=*/false, visit, context);
    }
  });
}

ANELM_MACOS_15 const AnelmMlSeam* WholeSeam() {
  static constexpr AnelmMlSeam kSeam = {
      .version = kAnelmMlVersion,
      .available = [](AnelmMlError*) { return true; },
      .compile = Compile,
      .list_functions = ListFunctions,
      .place = Place,
      .load = Load,
      .release_model = Release<AnelmMlModel>,
      .describe = Describe,
      .make_state = MakeState,
      .release_state = Release<AnelmMlState>,
      .access_state = AccessState,
      .predict = Predict,
  };
  return &kSeam;
}

bool Unavailable(AnelmMlError* error) {
  return Fail(error, "the Core ML of this Mac is older than that of macOS 15");
}

}  // namespace
}  // namespace anelmd::coreml

const AnelmMlSeam* anelm_ml_seam() {
  if (@available(macOS 15.0, *)) return anelmd::coreml::WholeSeam();
  static constexpr AnelmMlSeam kSeam = {.version = kAnelmMlVersion,
                                        .available = anelmd::coreml::Unavailable};
  return &kSeam;
}

#else

const AnelmMlSeam* anelm_ml_seam() {
  static constexpr AnelmMlSeam kSeam = {
      .version = kAnelmMlVersion, .available = [](AnelmMlError* error) {
        return anelmd::coreml::Fail(
            error, "anelm was built without the SDK of macOS 15; build it with Xcode 16 or later");
      }};
  return &kSeam;
}

#endif
