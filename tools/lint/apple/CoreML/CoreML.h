// As much of Core ML as anelm uses, for the macOS compile on a system without Apple's SDK.
// Compare whatever you add with Apple's documentation: the compile cannot. Versions up to
// macOS 14.0 are left out, since that is the oldest system that we compile for.
#pragma once

#import <CoreML/MLState.h>
#import <Foundation/Foundation.h>

#pragma clang assume_nonnull begin

enum MLMultiArrayDataType : NSInteger {};
enum MLComputeUnits : NSInteger { MLComputeUnitsCPUAndNeuralEngine = 3 };
enum MLMultiArrayShapeConstraintType : NSInteger {
  MLMultiArrayShapeConstraintTypeEnumerated = 2,
  MLMultiArrayShapeConstraintTypeRange = 3,
};

@interface MLMultiArray : NSObject
- (nullable instancetype)initWithDataPointer:(void*)data
                                       shape:(NSArray<NSNumber*>*)shape
                                    dataType:(MLMultiArrayDataType)type
                                     strides:(NSArray<NSNumber*>*)strides
                                 deallocator:(void (^_Nullable)(void*))deallocator
                                       error:(NSError**)error;
- (void)getBytesWithHandler:(void (^)(const void*, NSInteger))handler;
- (void)getMutableBytesWithHandler:(void (^)(void*, NSInteger, NSArray<NSNumber*>*))handler;
@property(readonly) MLMultiArrayDataType dataType;
@property(readonly) NSArray<NSNumber*>* shape;
@property(readonly) NSArray<NSNumber*>* strides;
@end

@interface MLFeatureValue : NSObject
+ (instancetype)featureValueWithMultiArray:(MLMultiArray*)array;
@property(nullable, readonly) MLMultiArray* multiArrayValue;
@end

@protocol MLFeatureProvider
- (nullable MLFeatureValue*)featureValueForName:(NSString*)name;
@property(readonly) NSSet<NSString*>* featureNames;
@end

@interface MLDictionaryFeatureProvider : NSObject <MLFeatureProvider>
- (nullable instancetype)initWithDictionary:(NSDictionary<NSString*, id>*)values
                                      error:(NSError**)error;
@end

@interface MLMultiArrayShapeConstraint : NSObject
@property(readonly) MLMultiArrayShapeConstraintType type;
@property(readonly) NSArray<NSArray<NSNumber*>*>* enumeratedShapes;
@end

@interface MLMultiArrayConstraint : NSObject
@property(readonly) MLMultiArrayDataType dataType;
@property(readonly) NSArray<NSNumber*>* shape;
@property(readonly) MLMultiArrayShapeConstraint* shapeConstraint;
@end

API_AVAILABLE(macos(15.0))
@interface MLStateConstraint : NSObject
@property(readonly) MLMultiArrayDataType dataType;
@property(readonly) NSArray<NSNumber*>* bufferShape;
@end

@interface MLFeatureDescription : NSObject
@property(readonly, getter=isOptional) BOOL optional;
@property(nullable, readonly) MLMultiArrayConstraint* multiArrayConstraint;
@property(nullable, readonly) MLStateConstraint* stateConstraint API_AVAILABLE(macos(15.0));
@end

@interface MLModelDescription : NSObject
@property(readonly) NSDictionary<NSString*, MLFeatureDescription*>* inputDescriptionsByName;
@property(readonly) NSDictionary<NSString*, MLFeatureDescription*>* outputDescriptionsByName;
@property(readonly)
    NSDictionary<NSString*, MLFeatureDescription*>* stateDescriptionsByName API_AVAILABLE(
        macos(15.0));
@end

@interface MLModelConfiguration : NSObject
@property MLComputeUnits computeUnits;
@property(nullable, copy) NSString* functionName API_AVAILABLE(macos(15.0));
@end

@interface MLModel : NSObject
+ (void)compileModelAtURL:(NSURL*)url
        completionHandler:(void (^)(NSURL* _Nullable, NSError* _Nullable))handler;
+ (nullable instancetype)modelWithContentsOfURL:(NSURL*)url
                                  configuration:(MLModelConfiguration*)configuration
                                          error:(NSError**)error;
- (MLState*)newState API_AVAILABLE(macos(15.0));
- (nullable id<MLFeatureProvider>)predictionFromFeatures:(id<MLFeatureProvider>)inputs
                                                   error:(NSError**)error;
- (nullable id<MLFeatureProvider>)predictionFromFeatures:(id<MLFeatureProvider>)inputs
                                              usingState:(MLState*)state
                                                   error:(NSError**)error
    API_AVAILABLE(macos(15.0));
@property(readonly) MLModelDescription* modelDescription;
@end

@interface MLModelAsset : NSObject
+ (nullable instancetype)modelAssetWithURL:(NSURL*)url
                                     error:(NSError**)error API_AVAILABLE(macos(15.0));
- (void)functionNamesWithCompletionHandler:
    (void (^)(NSArray<NSString*>* _Nullable, NSError* _Nullable))handler API_AVAILABLE(macos(15.0));
@end

@protocol MLComputeDeviceProtocol <NSObject>
@end

@interface MLNeuralEngineComputeDevice : NSObject <MLComputeDeviceProtocol>
@end

API_AVAILABLE(macos(14.4))
@interface MLModelStructureProgramOperation : NSObject
@end

API_AVAILABLE(macos(14.4))
@interface MLModelStructureProgramBlock : NSObject
@property(readonly) NSArray<MLModelStructureProgramOperation*>* operations;
@end

API_AVAILABLE(macos(14.4))
@interface MLModelStructureProgramFunction : NSObject
@property(readonly) MLModelStructureProgramBlock* block;
@end

API_AVAILABLE(macos(14.4))
@interface MLModelStructureProgram : NSObject
@property(readonly) NSDictionary<NSString*, MLModelStructureProgramFunction*>* functions;
@end

API_AVAILABLE(macos(14.4))
@interface MLModelStructure : NSObject
@property(nullable, readonly) MLModelStructureProgram* program;
@end

API_AVAILABLE(macos(14.4))
@interface MLComputePlanCost : NSObject
@property(readonly) double weight;
@end

API_AVAILABLE(macos(14.4))
@interface MLComputePlanDeviceUsage : NSObject
@property(readonly) id<MLComputeDeviceProtocol> preferredComputeDevice;
@end

API_AVAILABLE(macos(14.4))
@interface MLComputePlan : NSObject
+ (void)loadContentsOfURL:(NSURL*)url
            configuration:(MLModelConfiguration*)configuration
        completionHandler:(void (^)(MLComputePlan* _Nullable, NSError* _Nullable))handler;
- (nullable MLComputePlanDeviceUsage*)computeDeviceUsageForMLProgramOperation:
    (MLModelStructureProgramOperation*)operation;
- (nullable MLComputePlanCost*)estimatedCostOfMLProgramOperation:
    (MLModelStructureProgramOperation*)operation;
@property(readonly) MLModelStructure* modelStructure;
@end

#pragma clang assume_nonnull end
